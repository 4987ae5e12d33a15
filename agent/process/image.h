/* The indexes of the files in use, built when first needed and kept within a budget. One thread. */
#pragma once

#include "agent/process/maps.h"
#include "agent/symbols/names.h"
#include "agent/unwind/rules.h"

typedef struct Images Images;

struct image {
	TallyElf *elf;
	Rules *rules;
	Names *names;

	Binary *binary;
	int debug_fd;
	TallyElf *debug;
	TallyGoTable *go;
	size_t bytes;
	int64_t used_us;
	GList link;
};

Images *images_new(Binaries *binaries);
void images_free(Images *images);
void images_trim(Images *images);

/* That of the file which process `pid` has at `mapping`, borrowed until the next call; or NULL. */
struct image *images_get(Images *images, const struct mapping *mapping, uint32_t pid);
/* Asks the file system whether what was just read from it is still what was mapped. */
bool images_is_intact(Images *images, const struct image *image);
/* The ELF virtual address of the code at a file offset. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *address);
