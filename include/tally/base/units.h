/* Quantities as people type and read them. */
#pragma once

#include <stdint.h>

#include "tally/base/error.h"

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TALLY_MAX_UNIX_NS (INT64_C(7258118400) * NS_PER_S) /* the year 2200 */

/* Any sum across hosts or time: 500 hosts of 32 cores pass 64 bits of nanoseconds in a week. */
typedef unsigned __int128 u128;
typedef __int128 i128;

struct tally_digits {
	char text[56];
};

/* Decimal digits, for use within one statement: printf("%s", tally_digits(sum).text). */
struct tally_digits tally_digits(i128 value);
/* The same with commas between thousands. */
struct tally_digits tally_digits_grouped(i128 value);
/* "1.5s", "10m", "30d". */
struct tally_digits tally_duration_text(int64_t ns);
/* RFC 3339 in UTC, with milliseconds where there are any. */
struct tally_digits tally_time_text(int64_t unix_ns);

/* "250ms", "1.5s", "1h30m", "30d", "2w". A bare number is seconds. */
bool tally_parse_duration(const char *text, int64_t *ns, GError **error);
/* "4096", "64K", "20G", "1.5GiB", in powers of 1024. */
bool tally_parse_size(const char *text, uint64_t *bytes, GError **error);
/* RFC 3339, Unix seconds, "now", "-15m" or "now-15m". */
bool tally_parse_time(const char *text, int64_t now_unix_ns, int64_t *unix_ns, GError **error);

int64_t tally_unix_ns(void);
int64_t tally_monotonic_ns(void);
