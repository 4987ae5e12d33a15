/*
 * From Linux 6.19 a sample that is taken in the kernel may have a cookie in place of its user
 * frames. Those follow in a record of their own, as the task returns to user mode.
 */
#pragma once

#include "agent/perf/record.h"

#define RECORD_CALLCHAIN_DEFERRED 22

typedef struct Deferred Deferred;

Deferred *deferred_new(void);
void deferred_free(Deferred *deferred);

/*
 * Takes such a record as it is read, which is a round or two before samples of its time are played.
 * False if it is malformed.
 */
bool deferred_add(Deferred *deferred, const struct perf_event_header *record);
/* Gives the sample its whole chain, if that has come. It is borrowed until the next call. */
void deferred_complete(Deferred *deferred, struct record_sample *sample);
