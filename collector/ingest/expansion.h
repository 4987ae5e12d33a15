/*
 * A batch has each string once, but a store spells one out for each function or series that refers
 * to it. So a small batch can stand for a great deal of text, and it is that which costs memory.
 */
#pragma once

#include "tally/wire/batch.h"

/*
 * Sets `bytes` to the batch's size, or to that of its spelled-out text if that is larger. Fails if
 * the text is out of proportion, in a time that is in proportion.
 */
bool expansion_measure(const TallyBatch *batch, size_t *bytes, GError **error);
