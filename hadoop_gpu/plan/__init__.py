"""A job as a frozen plan, which the submitter makes and every task follows."""
