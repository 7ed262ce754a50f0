"""What a Hadoop task does whichever protocol it speaks: find its job, get its input, map or reduce."""

# The name under which a job's file is imported.
JOB_MODULE = "hadoop_gpu_job"
# Beside a submitted job's code, and trusted as that is: the globals that its submitter had changed.
GLOBALS_FILE = "globals.pickle"
