/*
 * Split DWARF 5. With -gsplit-dwarf a program keeps only a skeleton of each compilation unit, with
 * its lines. Its functions and inlined calls are in a .dwo file, or with other units in a .dwp
 * package. A unit's ID ties the two together.
 */
#pragma once

#include <elfutils/libdw.h>

#include "tally/elf/elf.h"

/* The IDs of a program's skeletons, or of the units of a .dwo or .dwp file, as uint64_t. */
GArray *split_unit_ids(const TallyElf *file);
bool split_is_package(const TallyElf *file);
/* Whether it is a .dwo or .dwp file. */
bool split_is_part(const TallyElf *file);

typedef struct SplitUnits SplitUnits;

SplitUnits *split_units_new(const TallyElf *program, const TallyElf *part);
void split_units_free(SplitUnits *units);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SplitUnits, split_units_free)

/* Finds the unit that belongs to `skeleton`. It is valid until the next call. */
bool split_units_open(SplitUnits *units, Dwarf_Die *skeleton, Dwarf_Die *unit);
/*
 * Where dwarf_ranges() must start for an entry of the open unit. Started at 0, it would take the
 * unit's base address as 0, since that is in the skeleton.
 */
ptrdiff_t split_units_first_range(const SplitUnits *units, Dwarf_Die *die);
