/* Recognises HotSpot, and its version, in a file. */
#pragma once

#include "agent/process/runtime_file.h"
#include "agent/runtimes/hotspot/layout.h"
#include "tally/elf/elf.h"

struct hotspot_file {
	struct runtime_file file;
	unsigned version;
	uint64_t symbols[JVM_SYMBOLS];
};

struct runtime_file *hotspot_recognise(const TallyElf *elf);
