/*
 * Limits each host's rate of upload, so that one runaway agent cannot take the whole collector.
 *
 * A host may run a minute's worth ahead of the rate. It is charged after its batches are stored, so
 * an upload of any size gets in when the host's turn comes. Any thread.
 */
#pragma once

#include "tally/wire/batch.h"

typedef struct RateLimit RateLimit;

/* 0 is no limit. */
RateLimit *rate_limit_new(uint64_t bytes_per_s);
void rate_limit_free(RateLimit *limit);

/*
 * A host is an agent's id and its name. With `by_name` it is the name alone: a host token vouches
 * for that, while its holder could make up ids.
 */
uint64_t rate_limit_host(const Tally__Batch *message, bool by_name);

/* How long the host must wait before its next upload, or 0. Times are on the monotonic clock. */
int64_t rate_limit_wait_ns(RateLimit *limit, uint64_t host, int64_t now_ns);
void rate_limit_charge(RateLimit *limit, uint64_t host, size_t batch_bytes, int64_t now_ns);
