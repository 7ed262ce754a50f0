"""What a Hadoop task does whichever protocol it speaks: find its job, get its input, map or reduce."""

# The name under which a job's file is imported.
JOB_MODULE = "hadoop_gpu_job"
# Where Hadoop unpacks the job's zip file, in a task's working folder.
JOB_FOLDER = "hadoop-gpu-job"
# Looked for in the text, because a classic script may be in Python 2, or in another language.
READS_STANDARD_INPUT = (
    rb"(?m)^[^#\n]*(\b(stdin|STDIN|fileinput)\b|(?<![\w.])(raw_)?input\(\)|open\(0\b)|\A#!(?!.*python)"
)
IMPORTS_TOOLKIT = rb"(?m)^[^#\n]*\b(import|from) [\w., ]*\bhadoop_gpu\b"
