/*
 * Databases and browsers copy most of their code into huge pages, at the address that it had. It is
 * then memory with no file, beside what is left of the file's mapping.
 */
#pragma once

#include "agent/process/maps.h"

/* Whether `pc` is in such memory, to judge by the mappings alone. */
bool copied_code_has_neighbour(const Maps *maps, uint64_t pc);
/*
 * If the process has a neighbour's bytes there, gives the mapping that they had, with a reference.
 */
bool copied_code_find(Binaries *binaries, const Maps *maps, uint32_t tid, uint64_t pc,
		      struct mapping *original);
