/* IDs that are kept as hexadecimal text. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Decodes pairs of digits until the text ends or `room` bytes are full. Returns how many it wrote.
 */
static inline size_t tally_hex_decode(const char *hex, uint8_t *bytes, size_t room)
{
	size_t size = 0;

	for (; size < room && hex[0] && hex[1]; hex += 2)
		bytes[size++] = 16 * g_ascii_xdigit_value(hex[0]) + g_ascii_xdigit_value(hex[1]);
	return size;
}
