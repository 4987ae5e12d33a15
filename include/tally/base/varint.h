/* Writes the varints that cursor_varint() reads: seven bits a byte, the lowest first. */
#pragma once

#include "tally/base/units.h"

#define TALLY_MAX_VARINT_BYTES 19 /* for 128 bits */

/* It leaves no NUL after the bytes, since the stores call it for each number of each row. */
static inline void tally_varint_append(GString *out, u128 value)
{
	char *at;

	if (out->allocated_len - out->len <= TALLY_MAX_VARINT_BYTES) {
		g_string_set_size(out, out->len + TALLY_MAX_VARINT_BYTES);
		out->len -= TALLY_MAX_VARINT_BYTES;
	}
	for (at = out->str + out->len; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	out->len = at - out->str;
}
