"""The errors that reach users. Their message is the whole report: no traceback is shown."""

# CUDA's errors for a bad address, an assertion, a bad stack or instruction, and a trap. Every later call repeats them.
KERNEL_CRASHES = (700, 710, 714, 715, 716, 717, 718, 719)
# It starts the name of a fact about the second input of a join.
SECOND_FACT = "second "


class Error(Exception):
    """A failure whose message names the cause."""


class BadRecordError(Error):
    """A record could not be read, or the job's function raised on it."""


class StartAgain(BadRecordError):
    """The job was planned on a guess that has proved wrong. Its runner plans it again with these facts."""

    def __init__(self, message: str, facts: dict[str, str]) -> None:
        super().__init__(message)
        self.facts = facts

    def of_second_input(self) -> "StartAgain":
        return StartAgain(str(self), {SECOND_FACT + name: value for name, value in self.facts.items()})


class TooLarge(Error):
    """Rows that were to be held whole weigh more than their limit."""


class CompileError(Error):
    """A job's function cannot be compiled."""


class DeviceError(Error):
    """The device is missing, unusable or failed."""

    # For a counter's name: one of a few, since Hadoop limits their number.
    cause = "the driver offered no gpu"


class NoDriver(DeviceError):
    cause = "no nvidia driver is installed"


class KernelsUnusable(DeviceError):
    cause = "the kernels could not be loaded"


class OutOfDeviceMemory(DeviceError):
    """The GPU is full, or the budget for it is spent."""

    cause = "the gpu had no room"


class UnfitInput(Error):
    """No later attempt on this input can do better."""
