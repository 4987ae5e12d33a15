/* SQLite's write-ahead log as a file: a header, and then frames that each hold one page. */
#pragma once

#include "collector/store/sqlite/page_checksum.h"

#define WAL_HEADER_BYTES 32
#define WAL_FRAME_HEADER_BYTES 24
#define WAL_FRAME_BYTES (WAL_FRAME_HEADER_BYTES + PAGE_BYTES)

static inline uint32_t wal_frame_page_number(const uint8_t *frame)
{
	return big_endian_u32(frame);
}

static inline bool wal_frame_commits(const uint8_t *frame)
{
	return big_endian_u32(frame + 4) != 0;
}

struct wal_damage {
	unsigned n_corrected; /* flipped bits */
	bool cut_short;	      /* commits lie behind a frame that cannot be corrected */
};

/*
 * SQLite takes the first frame that fails its checksum for the end of the log, and silently drops
 * the commits behind it. This looks at a log that a crash has left before SQLite does, and with
 * `correct` puts single flipped bits right.
 */
struct wal_damage wal_inspect(const char *path, bool correct);
