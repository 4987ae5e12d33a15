/* Writes one source's facts and samples over one stretch of time as exported batches. */
#pragma once

#include "collector/query/symbolizer.h"

/* Any further ones still get their names, and only the audit takes them to have none. */
#define EXPORT_MAX_NAMED_SINCE 1000000

typedef bool (*export_write_fn)(void *context, GBytes *bytes, GError **error);

/* Where an export's bytes go, and what lasts from one batch to the next. */
struct export_output {
	export_write_fn write;
	void *context;
	uint64_t n_batches;
	GHashTable *named_since; /* of symbolizer_key() */
};

struct export_reading {
	const char *event;
	unsigned group;
	struct store_measure measure;
	struct tally_facts facts;
	const Tally__Reading *raw; /* NULL for a sum of windows */
};

struct export_frame {
	uint64_t key; /* the same for equal frames, and never 0 */
	const struct tally_function *function;
	uint64_t address;
	uint32_t line;
	bool inlined;
};

typedef struct BatchWriter BatchWriter;

/*
 * It borrows everything. `readings` is an array of at least one struct export_reading. Functions
 * that have no name get the one that `symbolizer` has found.
 */
BatchWriter *batch_writer_new(struct export_output *output, const Selection *selection,
			      const struct store_source *source, const GArray *readings,
			      Symbolizer *symbolizer);
void batch_writer_free(BatchWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchWriter, batch_writer_free)

/* `values` has one for each of the source's sample labels, of which that of "cpu" is ignored. */
void batch_writer_add_facts(BatchWriter *writer, unsigned reading, const char *const *values,
			    const struct tally_facts *facts);
/* The frames are innermost first. The sample's `node` and `label_set` are ignored. */
void batch_writer_add_sample(BatchWriter *writer, unsigned reading, const char *const *values,
			     const struct export_frame *frames, size_t depth,
			     struct tally_sample sample);
/* Writes what is left, and reports any failure since the start. */
bool batch_writer_finish(BatchWriter *writer, GError **error);

/* Fills `values` from a label set. They need room for TALLY_MAX_LABELS + 1. */
void export_label_values(const struct store_source *source, const struct tally_label_set *labels,
			 const char **values);
