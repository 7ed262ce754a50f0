"""What a Hadoop task does whichever protocol it speaks: find its job, get its input, map or reduce."""

# The name under which a job's file is imported.
JOB_MODULE = "hadoop_gpu_job"
# Where Hadoop unpacks the job's zip file, in a task's working folder.
JOB_FOLDER = "hadoop-gpu-job"
