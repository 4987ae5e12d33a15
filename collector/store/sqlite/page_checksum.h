/*
 * The checksum at the end of each page of the store's file and of its write-ahead log. It covers
 * the page's number too, so a page that was written to the wrong place fails as well.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PAGE_BYTES 4096
#define PAGE_TRAILER_BYTES 16 /* what SQLite calls reserved bytes */
#define PAGE_USABLE_BYTES (PAGE_BYTES - PAGE_TRAILER_BYTES)

/* The byte order of SQLite's files. */
static inline uint32_t big_endian_u32(const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return GUINT32_FROM_BE(value);
}

/* Writes the trailer. SQLite's own checksum of a log frame with this page stays the same. */
void page_checksum_write(uint8_t page[static PAGE_BYTES], uint32_t number);

enum page_state {
	PAGE_INTACT,
	PAGE_CORRECTED, /* one bit was flipped, and has been flipped back in `page` */
	PAGE_DAMAGED,
};

enum page_state page_checksum_verify(uint8_t page[static PAGE_BYTES], uint32_t number);

/* Whether the page has no checksum, as in a copy that VACUUM has made. */
bool page_checksum_is_absent(const uint8_t page[static PAGE_BYTES]);

enum file_kind {
	FILE_WITH_CHECKSUMS,
	FILE_VACUUMED, /* it has room for checksums, which VACUUM has left empty */
	FILE_OTHER,    /* an older store, or none at all */
};

/* Tells from a file's first page, which may be damaged. */
enum file_kind page_checksum_file_kind(uint8_t first[static PAGE_BYTES]);
