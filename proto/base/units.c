#include "tally/base/units.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

struct unit {
	const char *name;
	uint64_t size;
};

#define NS_PER_HOUR (3600 * NS_PER_S)
/* Leaves room to add or subtract any time of this century. */
#define MAX_DURATION_NS (NS_PER_HOUR * 24 * 366 * 100)

/* Largest first, up to the row that says what a bare number means. */
static const struct unit time_units[] = {
	{ "d", 24 * NS_PER_HOUR },
	{ "h", NS_PER_HOUR },
	{ "m", 60 * NS_PER_S },
	{ "s", NS_PER_S },
	{ "ms", NS_PER_MS },
	{ "us", NS_PER_US },
	{ "ns", 1 },
	{ "", NS_PER_S },
	{ "min", 60 * NS_PER_S },
	{ "w", NS_PER_HOUR * 24 * 7 },
	{ 0 },
};

static const struct unit size_units[] = {
	{ "", 1 },
	{ "b", 1 },
	{ "k", KIB },
	{ "kb", KIB },
	{ "kib", KIB },
	{ "m", MIB },
	{ "mb", MIB },
	{ "mib", MIB },
	{ "g", GIB },
	{ "gb", GIB },
	{ "gib", GIB },
	{ "t", 1024 * GIB },
	{ "tb", 1024 * GIB },
	{ "tib", 1024 * GIB },
	{ 0 },
};

static struct tally_digits digits(i128 value, bool grouped)
{
	struct tally_digits out = { 0 };
	u128 rest = value < 0 ? -(u128)value : (u128)value;
	size_t length = 0;

	for (unsigned n = 0; n == 0 || rest; n++) {
		/* Dividing 128 bits is many times slower. */
		u128 tenth = rest >> 64 ? rest / 10 : (uint64_t)rest / 10;

		if (grouped && n && n % 3 == 0)
			out.text[length++] = ',';
		out.text[length++] = (char)('0' + (rest - 10 * tenth));
		rest = tenth;
	}
	if (value < 0)
		out.text[length] = '-';
	g_strreverse(out.text);
	return out;
}

struct tally_digits tally_digits(i128 value)
{
	return digits(value, false);
}

struct tally_digits tally_digits_grouped(i128 value)
{
	return digits(value, true);
}

struct tally_digits tally_duration_text(int64_t ns)
{
	struct tally_digits out = { "0s" };
	uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;

	for (const struct unit *unit = time_units; *unit->name; unit++) {
		/* "90s" reads better than "1.5m", but "1.5s" better than "1500ms". */
		bool awkward = unit->size > NS_PER_S && size % unit->size && size < 3 * unit->size;

		if (size >= unit->size && !awkward) {
			snprintf(out.text, sizeof(out.text),
				 size < 999 * unit->size ? "%.3g%s" : "%.0f%s",
				 (double)ns / (double)unit->size, unit->name);
			break;
		}
	}
	return out;
}

struct tally_digits tally_time_text(int64_t unix_ns)
{
	struct tally_digits out;
	time_t seconds = MAX(unix_ns, 0) / NS_PER_S;
	int milliseconds = (int)(MAX(unix_ns, 0) % NS_PER_S / NS_PER_MS);
	struct tm parts;
	size_t length = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%SZ",
				 gmtime_r(&seconds, &parts));

	if (milliseconds)
		snprintf(out.text + length - 1, sizeof(out.text) - length, ".%03dZ", milliseconds);
	return out;
}

/* Reads a decimal number and its unit, in integers: a double would round a time's nanoseconds. */
static bool read_quantity(const char **text, const struct unit *units, u128 *value)
{
	const char *at = *text;
	u128 mantissa = 0, scale = 1;
	unsigned n_digits = 0;

	for (bool fraction = false; g_ascii_isdigit(*at) || (*at == '.' && !fraction); at++) {
		if (*at == '.') {
			fraction = true;
			continue;
		}
		if (++n_digits > 22)
			return false;
		mantissa = mantissa * 10 + (unsigned)(*at - '0');
		scale *= fraction ? 10 : 1;
	}
	at += strspn(at, " ");

	size_t length = 0;

	while (g_ascii_isalpha(at[length]))
		length++;
	for (; n_digits && units->name; units++) {
		if (strlen(units->name) == length &&
		    !g_ascii_strncasecmp(at, units->name, length)) {
			*value = mantissa * units->size / scale;
			*text = at + length;
			return length || !**text;
		}
	}
	return false;
}

bool tally_parse_duration(const char *text, int64_t *ns, GError **error)
{
	const char *at = text;
	u128 total = 0, part = 0;

	do {
		bool later = at != text;

		at += strspn(at, " ");
		/* "1h30" does not mean 30 seconds to anyone. */
		if (!read_quantity(&at, time_units, &part) || (later && !g_ascii_isalpha(at[-1])))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "'%s' is not a duration\n  write it like 500ms, 30s, "
					  "15m, 24h or 30d",
					  text);
		total += part;
		if (total > MAX_DURATION_NS)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "'%s' is longer than 100 years", text);
	} while (*at);
	*ns = (int64_t)total;
	return true;
}

bool tally_parse_size(const char *text, uint64_t *bytes, GError **error)
{
	const char *at = text;
	u128 value = 0;

	if (!read_quantity(&at, size_units, &value) || *at || value > INT64_MAX)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is not a size\n  write it like 4096, 64K, 512M or 20G",
				  text);
	*bytes = (uint64_t)value;
	return true;
}

static bool read_rfc3339(const char *text, i128 *unix_ns)
{
	g_autofree char *copy = g_ascii_strup(text, -1);
	size_t length = strlen(copy);

	/* An offset's plus sign arrives as a space when it is typed into a URL. */
	if (length > 19 && copy[length - 6] == ' ')
		copy[length - 6] = '+';

	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(copy, NULL);

	if (time)
		*unix_ns = (i128)g_date_time_to_unix(time) * NS_PER_S +
			   g_date_time_get_microsecond(time) * NS_PER_US;
	return time;
}

static bool read_time(const char *text, int64_t now_unix_ns, i128 *unix_ns)
{
	static const struct unit seconds[] = { { "", NS_PER_S }, { 0 } };
	const char *at = g_ascii_strncasecmp(text, "now", 3) ? text : text + 3;
	int64_t ago_ns = 0;
	u128 value = 0;

	if (*at == '-' || at != text) {
		if (*at && (*at != '-' || !tally_parse_duration(at + 1, &ago_ns, NULL)))
			return false;
		*unix_ns = MAX(now_unix_ns - ago_ns, 0);
		return true;
	}
	if (!read_quantity(&at, seconds, &value))
		return read_rfc3339(text, unix_ns);
	*unix_ns = (i128)value;
	return true;
}

bool tally_parse_time(const char *text, int64_t now_unix_ns, int64_t *unix_ns, GError **error)
{
	i128 value = 0;

	if (!read_time(text, now_unix_ns, &value))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is not a time\n  write it like now, -15m, "
				  "2026-01-31T12:00:00Z or Unix seconds",
				  text);
	if (value < 0 || value > TALLY_MAX_UNIX_NS)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is not between 1970 and 2200\n  a Unix time is in seconds, "
				  "not milliseconds",
				  text);
	*unix_ns = (int64_t)value;
	return true;
}

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t tally_unix_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

int64_t tally_monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}
