#include "record/timestamp.h"

#include <string.h>
#include <time.h>

#define LAST_YEAR 2500 /* 64 bits of nanoseconds end soon after */

static void put_digits(char *text, int count, uint64_t value)
{
	while (count--) {
		text[count] = (char)('0' + value % 10);
		value /= 10;
	}
}

void timestamp_format(uint64_t time, char text[TIMESTAMP_SIZE])
{
	time_t seconds = (time_t)(time / NS_PER_SECOND);
	struct tm parts;

	gmtime_r(&seconds, &parts);
	memcpy(text, "0000-00-00T00:00:00.000000000Z", TIMESTAMP_SIZE);
	put_digits(text, 4, parts.tm_year + 1900);
	put_digits(text + 5, 2, parts.tm_mon + 1);
	put_digits(text + 8, 2, parts.tm_mday);
	put_digits(text + 11, 2, parts.tm_hour);
	put_digits(text + 14, 2, parts.tm_min);
	put_digits(text + 17, 2, parts.tm_sec);
	put_digits(text + 20, 9, time % NS_PER_SECOND);
}

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool take_digits(const char **text, int count, int *value)
{
	for (*value = 0; count--; ++*text) {
		if (!is_digit(**text))
			return false;
		*value = *value * 10 + (**text - '0');
	}
	return true;
}

static bool take(const char **text, char wanted)
{
	if (**text != wanted)
		return false;
	++*text;
	return true;
}

static int leap_days_before(int year)
{
	return (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
}

/* Not timegm(), which costs as much as the rest of a line and accepts the 31st of February. */
static bool take_date(const char **text, int64_t *days)
{
	static const int before_month[] = { 0,   31,  59,  90,  120, 151, 181,
					    212, 243, 273, 304, 334, 365 };
	int year, month, day, leap;

	if (!take_digits(text, 4, &year) || !take(text, '-') || !take_digits(text, 2, &month) ||
	    !take(text, '-') || !take_digits(text, 2, &day))
		return false;
	if (year < 1969 || year > LAST_YEAR || month < 1 || month > 12 || day < 1)
		return false;
	leap = leap_days_before(year + 1) - leap_days_before(year);
	if (day > before_month[month] - before_month[month - 1] + (month == 2 ? leap : 0))
		return false;
	*days = (year - 1970) * 365 + leap_days_before(year) - leap_days_before(1970) +
		before_month[month - 1] + (month > 2 ? leap : 0) + day - 1;
	return true;
}

static bool take_clock(const char **text, int64_t *seconds)
{
	int hour, minute, second;

	if (!take_digits(text, 2, &hour) || !take(text, ':') || !take_digits(text, 2, &minute) ||
	    !take(text, ':') || !take_digits(text, 2, &second))
		return false;
	*seconds = hour * 3600 + minute * 60 + second;
	return hour < 24 && minute < 60 && second <= 60;
}

static uint64_t take_fraction(const char **text)
{
	uint64_t ns = 0;

	if (!take(text, '.') && !take(text, ','))
		return 0;
	for (uint32_t unit = NS_PER_SECOND / 10; is_digit(**text); unit /= 10)
		ns += (uint64_t)unit * (*(*text)++ - '0');
	return ns;
}

static bool take_offset(const char **text, int64_t *seconds)
{
	int sign = **text == '-' ? -1 : 1;
	int hour, minute;

	*seconds = 0;
	if (!**text || take(text, 'Z') || take(text, 'z'))
		return true;
	if ((!take(text, '+') && !take(text, '-')) || !take_digits(text, 2, &hour))
		return false;
	take(text, ':');
	if (!take_digits(text, 2, &minute))
		return false;
	*seconds = sign * (hour * 3600 + minute * 60);
	return hour < 24 && minute < 60;
}

bool timestamp_parse(const char *text, uint64_t *time)
{
	int64_t days, seconds, offset;
	uint64_t ns;

	if (!take_date(&text, &days) ||
	    !(take(&text, 'T') || take(&text, 't') || take(&text, ' ')) ||
	    !take_clock(&text, &seconds))
		return false;
	ns = take_fraction(&text);
	if (!take_offset(&text, &offset) || *text)
		return false;
	seconds += days * 86400 - offset;
	if (seconds < 0)
		return false;
	*time = seconds * NS_PER_SECOND + ns;
	return true;
}
