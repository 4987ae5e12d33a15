/*
 * What both programs must agree on about an ELF file: its identity and its functions.
 *
 * Files are read a piece at a time. Nothing is mapped, so a file that is truncated
 * in use raises no SIGBUS and a huge one costs no memory. One thread at a time for each file.
 */
#pragma once

#include <elf.h>

#include "tally/base/error.h"
#include "tally/wire/batch.h"

#define TALLY_MAX_BUILD_ID_BYTES 64
#define TALLY_ELF_ID_SIZE (2 * TALLY_MAX_BUILD_ID_BYTES + 1)

/* A little-endian program, library or debug file. 32-bit headers are given in their 64-bit form. */
typedef struct TallyElf TallyElf;

/* Borrows `fd`, which must stay open until the file is freed. */
TallyElf *tally_elf_open(int fd, GError **error);
/* Reads up to `size` bytes at `offset`, and returns how many. */
typedef size_t (*tally_elf_reader)(void *context, uint64_t offset, void *buffer, size_t size);
/* For `size` bytes from `start` of what the caller reads in its own way. It borrows `context`. */
TallyElf *tally_elf_from_reader(tally_elf_reader read, void *context, uint64_t start, uint64_t size,
				GError **error);
TallyElf *tally_elf_from_bytes(GBytes *bytes, GError **error);
void tally_elf_free(TallyElf *elf);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyElf, tally_elf_free)

/*
 * The build ID in lower-case hex. Without one, "x" and a hash of the code, which strip leaves
 * alone. "" if there is no code either.
 */
const char *tally_elf_id(TallyElf *elf);
/* Finds the build ID in a run of notes, such as /sys/kernel/notes. */
bool tally_elf_id_in_notes(const void *notes, size_t size, char id[TALLY_ELF_ID_SIZE]);
void tally_elf_id_format(const uint8_t *build_id, size_t size, char id[TALLY_ELF_ID_SIZE]);

const Elf64_Ehdr *tally_elf_header(const TallyElf *elf);
/* These give NULL past the last, or where there is none. A section found by name has content. */
const Elf64_Phdr *tally_elf_segment(const TallyElf *elf, size_t index);
const Elf64_Shdr *tally_elf_section(const TallyElf *elf, size_t index);
const Elf64_Shdr *tally_elf_section_named(const TallyElf *elf, const char *name);
/* What to add to an offset in the program's code to get its address. A debug file knows it too. */
uint64_t tally_elf_code_shift(const TallyElf *elf);
/* The memory that it holds. */
size_t tally_elf_bytes(const TallyElf *elf);

/* Read up to `size` bytes at a file offset, or at a virtual address. They return how many. */
size_t tally_elf_read(const TallyElf *elf, uint64_t offset, void *buffer, size_t size);
size_t tally_elf_read_address(const TallyElf *elf, uint64_t address, void *buffer, size_t size);
/* A whole section, decompressed. NULL if it is damaged, or larger than `max_bytes`. */
GBytes *tally_elf_read_section(const TallyElf *elf, const Elf64_Shdr *section, size_t max_bytes);
/* Reads up to `count` entries of a symbol table from number `first`, and returns how many. */
size_t tally_elf_read_symbols(const TallyElf *elf, const Elf64_Shdr *table, uint64_t first,
			      Elf64_Sym *symbols, size_t count);

/* Finds a symbol that the file defines in its dynamic symbol table, which strip leaves in. */
bool tally_elf_find_export(const TallyElf *elf, const char *name, Elf64_Sym *symbol);

struct tally_symbol {
	uint64_t start;
	uint64_t size;
	char name[TALLY_MAX_STRING_BYTES]; /* raw, without a symbol version, cut to fit */
};

/* Reads the name at `offset` in a string table. False if it is empty or outside the table. */
bool tally_elf_read_name(const TallyElf *elf, const Elf64_Shdr *strings, uint64_t offset,
			 char name[TALLY_MAX_STRING_BYTES]);

/* The functions of one symbol table, indexed in about 4 bytes each. It borrows the file. */
typedef struct TallySymbols TallySymbols;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. NULL if it has no functions, or needs over `max_bytes`. */
TallySymbols *tally_symbols_new(const TallyElf *elf, uint32_t type, size_t max_bytes);
void tally_symbols_free(TallySymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallySymbols, tally_symbols_free)
size_t tally_symbols_bytes(const TallySymbols *symbols);

/*
 * The function that covers `address`. One with no size, as in assembly, covers its first byte.
 * Of several names for one address it gives the one that a programmer would write.
 */
bool tally_symbols_find(const TallySymbols *symbols, uint64_t address, struct tally_symbol *symbol);
/* The last before `address` in its section, if that has no size and the table is a full one. */
bool tally_symbols_find_sizeless(const TallySymbols *symbols, uint64_t address,
				 struct tally_symbol *symbol);
/* Each function once, by address. `position` starts at 0. False after the last. */
bool tally_symbols_next(const TallySymbols *symbols, size_t *position, struct tally_symbol *symbol);

/* The function table of a program built by Go 1.18 or later, which strip leaves in. */
typedef struct TallyGoTable TallyGoTable;

struct tally_go_frame {
	uint64_t start;
	uint32_t sp_delta;    /* how far the function has moved the stack pointer at this address */
	bool outermost;	      /* of a goroutine or a thread */
	bool switches_stacks; /* so sp_delta says nothing of its caller */
};

/* It borrows the file. NULL if there is no such table. */
TallyGoTable *tally_go_table_new(const TallyElf *elf);
void tally_go_table_free(TallyGoTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyGoTable, tally_go_table_free)
bool tally_go_table_find(const TallyGoTable *table, uint64_t address, struct tally_symbol *symbol);
bool tally_go_table_frame(const TallyGoTable *table, uint64_t address,
			  struct tally_go_frame *frame);

/* The innermost function at an address, which may have been inlined, and its line there. */
struct tally_go_line {
	uint32_t line;
	uint32_t start_line;   /* 0 for one that Go 1.18 or 1.19 inlined */
	uint64_t call_address; /* where to ask for its caller; 0 unless it was inlined */
	char file[TALLY_MAX_STRING_BYTES];
	char inlined_name[TALLY_MAX_STRING_BYTES]; /* "" unless it was inlined */
};

/* In a damaged table, the callers may go round in a circle. */
bool tally_go_table_line(const TallyGoTable *table, uint64_t address, struct tally_go_line *line);

/* A function that a file's DWARF defines. */
struct tally_start_line {
	const char *name; /* its linkage name, or else its name */
	const char *unit; /* the source file that was compiled */
	uint64_t address; /* 0 unless it has one range of code, whose start is given in place */
	unsigned line;
};

/* What is damaged is left out, and so is a section of over `max_bytes`. */
typedef void (*tally_start_line_fn)(void *context, const struct tally_start_line *function);
void tally_elf_start_lines(const TallyElf *elf, size_t max_bytes, tally_start_line_fn each,
			   void *context);
