/* Facts that are already added up, as an exported batch carries them. */
#pragma once

#include "tally/base/arena.h"
#include "tally/wire/facts.h"

/* The message lives in `arena`, which must have no cap. */
Tally__SummedFacts *tally_summed_new(TallyArena *arena, const struct tally_facts *facts);
bool tally_summed_is_valid(const Tally__SummedFacts *summed);
/* For a message that is valid. */
void tally_summed_read(const Tally__SummedFacts *summed, struct tally_facts *facts);
