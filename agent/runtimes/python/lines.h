/* From a place in CPython's bytecode to a line of source, in each version's format. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line_table {
	const uint8_t *bytes;
	uint16_t size;
	uint8_t minor; /* the version of Python that wrote it */
};

/* `position` is in bytes. 0 if it has no line, or the table does not reach it. */
uint32_t lines_find(const struct line_table *table, uint32_t first_line, uint32_t position);
