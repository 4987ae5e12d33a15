/* What jansson lacks: integers past 64 bits, and text that is not UTF-8. */
#pragma once

#include <jansson.h>

#include "tally/base/units.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* An exact JSON number of any size. Only tally_json_dump() can write one past 64 bits. */
json_t *tally_json_sum(i128 value);
/* Reads back what tally_json_sum() made; 0 for anything else. */
i128 tally_json_sum_value(const json_t *value);
/* A string in which each byte that is not UTF-8 becomes \xNN; null for NULL. */
json_t *tally_json_text(const char *bytes);
/* null for NaN and the infinities. */
json_t *tally_json_real(double value);
/* An RFC 3339 string. */
json_t *tally_json_time(int64_t unix_ns);
/* JSON that the caller wrote itself, for arrays too long to build value by value. */
json_t *tally_json_verbatim(const char *json, size_t length);

/* Appends `value` and a newline. */
void tally_json_dump(GString *out, const json_t *value, bool indented);

/*
 * Limits the memory that this thread spends on JSON values and on dumping them. Past it jansson's
 * functions return NULL, which the others accept, and a dump ends early. The end returns false if
 * that happened, and what was made in between must then be thrown away.
 */
void tally_json_limit_begin(size_t max_bytes);
bool tally_json_limit_end(void);
