"""Device code for the proleptic Gregorian calendar. Days and microseconds count from the start of 1970."""

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import fail

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
# Python's range, from the year 1 to 9999.
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
# The calendar repeats every 400 years. Counted from March, a year ends with its leap day.
_CYCLE_DAYS, _DAYS_BEFORE_1970 = 146_097, 719_468


def is_day(year: int, month: int, day: int) -> bool:
    if not (1 <= year <= 9999 and 1 <= month <= 12 and day >= 1):
        return False
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    return day <= (28 + is_leap if month == 2 else 30 + ((month + (month >> 3)) & 1))


def days_of(year: int, month: int, day: int) -> int:
    years, months = year - (month < 3), (month + 9) % 12
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * months + 2) // 5 + day - 1 - _DAYS_BEFORE_1970


def calendar_date(days: int) -> tuple[int, int, int]:
    """Returns the year, the month and the day."""
    quarters = 4 * (days + _DAYS_BEFORE_1970) + 3
    century, within = quarters // _CYCLE_DAYS, quarters % _CYCLE_DAYS | 3
    day_of_year = within % 1461 // 4
    months = (5 * day_of_year + 2) // 153
    year = 100 * century + within // 1461 + (months > 9)
    return year, (months + 2) % 12 + 1, day_of_year - (153 * months + 2) // 5 + 1


def is_time(hour: int, minute: int, second: int) -> bool:
    return 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60


def checked_moment(year: int, month: int, day: int, hour: int, minute: int, second: int, micros: int) -> int:
    if not (is_day(year, month, day) and is_time(hour, minute, second) and 0 <= micros < SECOND):
        # Python raises another exception for a part that needs more than 32 bits.
        if (abs(year) | abs(month) | abs(day) | abs(hour) | abs(minute) | abs(second) | abs(micros)) >> 31:
            fail(faults.LONG_INTEGER)
        fail(faults.NO_SUCH_DATE)
    return days_of(year, month, day) * DAY + hour * HOUR + minute * MINUTE + second * SECOND + micros
