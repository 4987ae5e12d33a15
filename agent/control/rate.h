/* Holds the sample rate that a capture asks for against the host's max-rate. */
#pragma once

#include "tally/wire/order.h"

/* It also counts the events that the capture samples. */
bool rate_check(const TallyOrder *order, uint64_t max_hz, unsigned *sampled_events, GError **error);
