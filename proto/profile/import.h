/* What the readers of other tools' formats share. */
#pragma once

#include "tally/profile/import.h"

#define IMPORT_USUAL_EVENT "cpu-clock"

/* A name that need not be terminated. It holds no NUL. */
struct frame_text {
	const char *text;
	size_t length;
};

/* A file of text, which may have a BOM, CRLF or CR alone. Its lines count from 1. */
struct lines {
	const char *at, *end;
	char newline;
	size_t number;
};

struct lines lines_of(const char *data, size_t size);
/* Without its line end. False after the last. */
bool lines_next(struct lines *lines, struct frame_text *line);
struct frame_text text_strip(struct frame_text text);

struct imported_frame {
	struct frame_text name;
	struct frame_text path;	 /* of its executable or library; empty where unknown */
	const char *source_file; /* or NULL */
	uint32_t start_line, line;
	bool inlined;
	Tally__FileKind kind; /* of the kernel's or a language's frame; else NONE */
	/* Of a frame with no name, which uploaded symbols may give it. `name` is then its file's.
	 */
	const char *build_id;
	uint64_t address;
	struct tally_mapping mapping; /* only so that it can be written out again */
};

struct imported_stack {
	struct imported_frame frames[TALLY_MAX_STACK_DEPTH]; /* innermost first */
	size_t depth;
	bool is_cut;			      /* its outer frames did not fit */
	const char *labels[TALLY_MAX_LABELS]; /* one for each of the importer's; NULL for none */
	uint64_t samples, weight;
	size_t work; /* what its frames took to read, those that did not fit too */
};

/* A file being read. Its reader sets the import's event, unit and any labels, then adds stacks. */
struct importer {
	TallyImport *import;
	const struct tally_import_options *options;
	const char *labels[TALLY_MAX_LABELS + 1]; /* of its samples; the first is "comm" */
	GStringChunk *label_names;
	const char *usual_labels[TALLY_MAX_LABELS]; /* for a sample that has none in that place */
	TallyBuilder *builder; /* the latest batch; NULL before the first stack */
	size_t n_batches, max_batches;
	uint32_t n_label_sets; /* in the latest builder */
};

/*
 * Gives the label a place among the importer's, and returns that. -1 if Tally or the import
 * has a label of that name, if a selector cannot spell it, or if all places are taken.
 */
int import_declare_label(struct importer *importer, const char *name);
/* Sets the import's unit to that of times, sizes or counts, and returns the scale to it. */
uint64_t import_set_unit(TallyImport *import, const char *unit);
/* The same for numbers that the file gives no unit. */
uint64_t import_set_bare_unit(struct importer *importer);
/* Puts a frame outside the others. */
void import_push(struct imported_stack *stack, struct imported_frame frame);
/*
 * Makes the frame of an address that has no name, so that uploaded symbols can give it one. False
 * if the mapping names no file and build ID by which they could. The frame borrows from it.
 */
bool import_frame_of_address(const struct tally_mapping *mapping, uint64_t address,
			     struct imported_frame *frame);
/* The name of an address that no symbols could name. */
char *import_address_name(const struct tally_mapping *mapping, uint64_t address);
/* Profilers write 0 or a negative number where they know none. */
uint32_t import_line_number(int64_t line);
/* Tally's own pprof and OTLP have the process both as a label and as the outermost frame. */
void import_drop_process_frame(struct imported_stack *stack);
/* It leaves the stack with no frames. */
bool import_add(struct importer *importer, struct imported_stack *stack, GError **error);

/* Counts bytes of work against the limit of a push. */
bool import_spend(struct importer *importer, size_t work, GError **error);

typedef bool (*import_reader)(struct importer *importer, void *input, GError **error);
TallyImport *import_run(const struct tally_import_options *options, import_reader read, void *input,
			GError **error);

bool read_folded(struct importer *importer, const char *data, size_t size, GError **error);
bool read_pprof(struct importer *importer, const char *data, size_t size, GError **error);
bool read_perf_script(struct importer *importer, const char *data, size_t size, GError **error);
bool is_perf_script(const char *data, size_t size);
