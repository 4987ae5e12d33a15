/* The gzip format, as HTTP and pprof use it. Compression favours speed over size. */
#pragma once

#include "tally/base/error.h"

typedef struct TallyGzip TallyGzip;

/* Starts a stream that is appended to `out`, which must outlive it. */
TallyGzip *tally_gzip_begin(GString *out);
/* Small writes are gathered, so `out` may lag behind by some 100 KiB of input. */
void tally_gzip_write(TallyGzip *gzip, const void *data, size_t size);
/* Ends the stream, and frees `gzip`. */
void tally_gzip_end(TallyGzip *gzip);

/* The three calls above in one. */
GBytes *tally_gzip(GBytes *plain);

/* Whether the bytes begin as a gzip file does. */
bool tally_is_gzip(GBytes *bytes);
/* Reads one gzip file, or several joined with cat. Fails with TOO_LARGE or INVALID. */
GBytes *tally_gunzip(GBytes *packed, size_t max_bytes, GError **error);
