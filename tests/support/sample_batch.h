/* Small valid batches, for tests of what carries them. */
#pragma once

#include "tally/wire/batch.h"

#define SAMPLE_BATCH_PERIOD 100

/* An upload of one batch, with one sample in each of `stacks` functions of random names. */
GBytes *sample_batch_frame(uint64_t sequence, unsigned stacks);
