#include "collector/store/sqlite/wal.h"

#include <fcntl.h>
#include <unistd.h>

#define MAGIC 0x377f0682 /* plus one if the sums are of big-endian words */
#define VERSION 3007000
#define SUMS_BYTES 8
#define SALT_BYTES 8
#define HEADER_SALT_AT 16
#define FRAME_SALT_AT 8

/* The log's header, and the sums that the next frame starts from. */
struct chain {
	uint8_t header[WAL_HEADER_BYTES];
	uint32_t sums[2];
};

static void add_words(const uint8_t *header, const uint8_t *bytes, size_t size, uint32_t *sums)
{
	bool big_endian = big_endian_u32(header) & 1;

	for (size_t at = 0; at < size; at += 2 * sizeof(uint32_t)) {
		uint32_t words[2];

		memcpy(words, bytes + at, sizeof(words));
		sums[0] += sums[1] +
			   (big_endian ? GUINT32_FROM_BE(words[0]) : GUINT32_FROM_LE(words[0]));
		sums[1] += sums[0] +
			   (big_endian ? GUINT32_FROM_BE(words[1]) : GUINT32_FROM_LE(words[1]));
	}
}

static bool are_sums(const uint8_t *stored, const uint32_t *sums)
{
	return big_endian_u32(stored) == sums[0] && big_endian_u32(stored + 4) == sums[1];
}

static bool is_valid_header(const uint8_t *header)
{
	uint32_t sums[2] = { 0 };

	add_words(header, header, WAL_HEADER_BYTES - SUMS_BYTES, sums);
	return (big_endian_u32(header) & ~1U) == MAGIC && big_endian_u32(header + 4) == VERSION &&
	       big_endian_u32(header + 8) == PAGE_BYTES &&
	       are_sums(header + WAL_HEADER_BYTES - SUMS_BYTES, sums);
}

/* The salt tells the frames of this log from those of an earlier one that it overwrites. */
static int salt_distance(const struct chain *chain, const uint8_t *frame)
{
	uint64_t ours, its;

	memcpy(&ours, chain->header + HEADER_SALT_AT, SALT_BYTES);
	memcpy(&its, frame + FRAME_SALT_AT, SALT_BYTES);
	return __builtin_popcountll(ours ^ its);
}

static bool is_valid_frame(const struct chain *chain, const uint8_t *frame)
{
	uint32_t sums[2] = { chain->sums[0], chain->sums[1] };

	add_words(chain->header, frame, FRAME_SALT_AT, sums);
	add_words(chain->header, frame + WAL_FRAME_HEADER_BYTES, PAGE_BYTES, sums);
	return !salt_distance(chain, frame) &&
	       are_sums(frame + WAL_FRAME_HEADER_BYTES - SUMS_BYTES, sums);
}

/* SQLite's sums are too weak to tell one bit from another, so the page's checksum must agree. */
static bool is_intact_frame(const struct chain *chain, const uint8_t *frame)
{
	uint8_t page[PAGE_BYTES];

	memcpy(page, frame + WAL_FRAME_HEADER_BYTES, PAGE_BYTES);
	return is_valid_frame(chain, frame) &&
	       page_checksum_verify(page, wal_frame_page_number(frame)) == PAGE_INTACT;
}

static bool try_bits(const struct chain *chain, uint8_t *frame, size_t from, size_t to)
{
	for (size_t bit = 8 * from; bit < 8 * to; bit++) {
		frame[bit / 8] ^= 1 << bit % 8;
		if (is_intact_frame(chain, frame))
			return true;
		frame[bit / 8] ^= 1 << bit % 8;
	}
	return false;
}

static void follow(struct chain *chain, const uint8_t *sums)
{
	chain->sums[0] = big_endian_u32(sums);
	chain->sums[1] = big_endian_u32(sums + 4);
}

/* Several bits may each mend the header's weak sums. The first frame tells which is the one. */
static bool correct_header(struct chain *chain, const uint8_t *first_frame)
{
	for (size_t bit = 0; bit < 8 * WAL_HEADER_BYTES; bit++) {
		chain->header[bit / 8] ^= 1 << bit % 8;
		follow(chain, chain->header + WAL_HEADER_BYTES - SUMS_BYTES);
		if (is_valid_header(chain->header) && is_valid_frame(chain, first_frame))
			return true;
		chain->header[bit / 8] ^= 1 << bit % 8;
	}
	return false;
}

static bool read_frame(int fd, off_t offset, uint8_t *frame)
{
	return pread(fd, frame, WAL_FRAME_BYTES, offset) == WAL_FRAME_BYTES;
}

/* Whether the next frame starts from this one's sums, which are then right. */
static bool is_followed(int fd, off_t offset, struct chain chain, const uint8_t *frame)
{
	uint8_t next[WAL_FRAME_BYTES];

	follow(&chain, frame + WAL_FRAME_HEADER_BYTES - SUMS_BYTES);
	return read_frame(fd, offset + WAL_FRAME_BYTES, next) && is_valid_frame(&chain, next);
}

/* The bit is in the header, or in the part of the trailer that is no hash, or in the page. */
static bool correct_frame(int fd, off_t offset, const struct chain *chain, uint8_t *frame)
{
	size_t suspect_bytes =
		WAL_FRAME_HEADER_BYTES - (is_followed(fd, offset, *chain, frame) ? SUMS_BYTES : 0);

	if (try_bits(chain, frame, 0, suspect_bytes) ||
	    try_bits(chain, frame, WAL_FRAME_BYTES - SUMS_BYTES, WAL_FRAME_BYTES))
		return true;
	page_checksum_verify(frame + WAL_FRAME_HEADER_BYTES, wal_frame_page_number(frame));
	return is_valid_frame(chain, frame);
}

/*
 * Whether SQLite will drop an acknowledged commit if it stops at this frame. A power cut can tear
 * the last commit, but one that another frame follows had been synced.
 */
static bool has_later_commit(int fd, off_t offset, const struct chain *chain)
{
	uint8_t frame[WAL_FRAME_BYTES];

	for (; read_frame(fd, offset, frame); offset += WAL_FRAME_BYTES)
		if (wal_frame_commits(frame) && is_followed(fd, offset, *chain, frame))
			return true;
	return false;
}

static struct wal_damage inspect(int fd, bool correct)
{
	struct wal_damage damage = { 0 };
	uint8_t frame[WAL_FRAME_BYTES];
	struct chain chain = { 0 };
	off_t offset = WAL_HEADER_BYTES;

	if (pread(fd, chain.header, WAL_HEADER_BYTES, 0) != WAL_HEADER_BYTES ||
	    !read_frame(fd, offset, frame))
		return damage;
	if (!is_valid_header(chain.header)) {
		/* The header is synced before any frame is written. */
		if (!correct_header(&chain, frame) ||
		    (correct && pwrite(fd, chain.header, WAL_HEADER_BYTES, 0) != WAL_HEADER_BYTES))
			return (struct wal_damage){ .cut_short = true };
		damage.n_corrected++;
	}
	follow(&chain, chain.header + WAL_HEADER_BYTES - SUMS_BYTES);
	for (; read_frame(fd, offset, frame); offset += WAL_FRAME_BYTES) {
		if (!is_valid_frame(&chain, frame)) {
			if (salt_distance(&chain, frame) > 1 ||
			    !correct_frame(fd, offset, &chain, frame) ||
			    (correct && pwrite(fd, frame, sizeof(frame), offset) != sizeof(frame)))
				break;
			damage.n_corrected++;
		}
		follow(&chain, frame + WAL_FRAME_HEADER_BYTES - SUMS_BYTES);
	}
	damage.cut_short = has_later_commit(fd, offset, &chain);
	return damage;
}

struct wal_damage wal_inspect(const char *path, bool correct)
{
	int fd = open(path, (correct ? O_RDWR : O_RDONLY) | O_CLOEXEC);
	struct wal_damage damage = { 0 };

	if (fd >= 0) {
		damage = inspect(fd, correct);
		close(fd);
	}
	return damage;
}
