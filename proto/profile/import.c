#include "proto/profile/import.h"

#include <xxhash.h>

#include "proto/profile/other_formats.h"
#include "tally/base/gzip.h"
#include "tally/base/text.h"
#include "tally/profile/profile.h"

/* Well inside the limits of one batch, at the wire and at the store. */
#define BUILDER_BYTES (12 * MIB)
/* Compression and shared locations let a small file hold any number of frames. */
#define USUAL_BATCHES 24
#define FILE_BYTES_PER_FURTHER_BATCH (64 * KIB)
#define MAX_LABEL_SETS 10000 /* in a batch. Past it, new ones keep only their process's name */

static const struct {
	const char *name;
	bool (*read)(struct importer *importer, const char *data, size_t size, GError **error);
} readers[] = { { "folded", read_folded },
		{ "pprof", read_pprof },
		{ "perf-script", read_perf_script } };

struct lines lines_of(const char *data, size_t size)
{
	return (struct lines){ data, data + size, memchr(data, '\n', size) ? '\n' : '\r' };
}

bool lines_next(struct lines *lines, struct frame_text *line)
{
	if (lines->at == lines->end)
		return false;
	const char *end = memchr(lines->at, lines->newline, lines->end - lines->at) ?: lines->end;
	/* On any line, since files are joined with cat. */
	const char *start = lines->at + tally_text_bom_size(lines->at, end - lines->at);

	*line = (struct frame_text){ start, end - start };
	lines->at = end + (end < lines->end);
	lines->number++;
	return true;
}

struct frame_text text_strip(struct frame_text text)
{
	while (text.length && g_ascii_isspace(text.text[text.length - 1]))
		text.length--;
	while (text.length && g_ascii_isspace(*text.text)) {
		text.text++;
		text.length--;
	}
	return text;
}

void import_push(struct imported_stack *stack, struct imported_frame frame)
{
	frame.name.length = MIN(frame.name.length, TALLY_MAX_STRING_BYTES);
	if (stack->depth < TALLY_MAX_STACK_DEPTH)
		stack->frames[stack->depth++] = frame;
	else
		stack->is_cut = true;
}

/* The name of the frame's file. It is empty for a marker, and for a place such as [heap]. */
static struct frame_text file_of(const struct imported_frame *frame)
{
	struct frame_text path = frame->path;

	if (!path.length || path.text[0] == '[' || !frame->name.length ||
	    frame->name.text[0] == '[')
		return (struct frame_text){ "", 0 };

	const char *slash = memrchr(path.text, '/', path.length);
	const char *start = slash ? slash + 1 : path.text;

	return (struct frame_text){ start,
				    MIN(path.text + path.length - start, TALLY_MAX_LABEL_BYTES) };
}

static uint32_t add_frame(TallyBuilder *builder, const struct imported_frame *frame)
{
	struct frame_text file = file_of(frame);
	/* Equal source files are one string of the file, so the address identifies it. */
	const uint64_t place[] = { (uintptr_t)frame->source_file,
				   frame->start_line,
				   frame->line,
				   frame->inlined,
				   frame->in_kernel,
				   (uintptr_t)frame->build_id,
				   frame->address,
				   XXH3_64bits(file.text, file.length) };
	uint64_t key = XXH3_64bits_withSeed(frame->name.text, frame->name.length,
					    XXH3_64bits(place, sizeof(place)));
	uint32_t location = tally_builder_find_location(builder, key);

	if (location != TALLY_NO_LOCATION)
		return location;

	g_autofree char *name = g_strndup(frame->name.text, frame->name.length);
	g_autofree char *file_name = g_strndup(file.text, file.length);
	struct tally_function function = { *file_name ? TALLY_FILE(USER) : TALLY_FILE(NONE),
					   "",
					   file_name,
					   0,
					   name,
					   frame->source_file,
					   frame->start_line };

	if (frame->build_id)
		function = (struct tally_function){ TALLY_FILE(USER), frame->build_id, name,
						    frame->address, "" };
	else if (frame->in_kernel)
		function = (struct tally_function){ TALLY_FILE(KERNEL), "", "[kernel]", 0, name };
	return tally_builder_add_line(builder, key, &function, frame->address, frame->line,
				      frame->inlined);
}

static uint32_t add_label_set(struct importer *importer, TallyBuilder *builder,
			      const struct imported_stack *stack)
{
	uint32_t set = tally_builder_find_label_set(builder, stack->labels);
	const char *values[TALLY_MAX_LABELS] = { stack->labels[0] };
	bool overflowed = false;

	if (set != TALLY_NO_LABEL_SET)
		return set;
	if (importer->n_label_sets++ < MAX_LABEL_SETS)
		return tally_builder_add_label_set(builder, stack->labels);
	for (size_t i = 1; importer->labels[i]; i++) {
		values[i] = stack->labels[i] ? TALLY_OTHER : NULL;
		overflowed |= stack->labels[i] != NULL;
	}
	if (overflowed) {
		tally_builder_reading(builder, 0)->overflowed += stack->samples;
		tally_builder_reading(builder, 0)->overflowed_weight += stack->weight;
	}
	return tally_builder_add_label_set(builder, values);
}

static TallyBuilder *new_builder(struct importer *importer)
{
	TallyImport *import = importer->import;
	TallyBuilder *builder = tally_builder_new();
	Tally__Reading *reading = tally_builder_add_reading(builder, import->event);

	reading->flags = TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED) | TALLY_FLAG(COUNT_UNKNOWN) |
			 TALLY_FLAG(LOSS_UNKNOWN);
	reading->weight_unit = tally_bytes(import->unit);
	reading->aggregation = import->aggregation;
	tally_builder_declare_labels(builder, importer->labels);
	importer->n_label_sets = 0;
	importer->n_batches++;
	return builder;
}

static bool hand_over(struct importer *importer, bool last, GError **error)
{
	g_autoptr(TallyBuilder) builder = g_steal_pointer(&importer->builder);

	return importer->options->take_batch(importer->options->context, importer->import, builder,
					     last, error);
}

static bool make_room(struct importer *importer, const struct imported_stack *stack, GError **error)
{
	TallyBuilder *builder = importer->builder;
	const Tally__Reading *reading = builder ? tally_builder_reading(builder, 0) : NULL;

	if (builder && tally_builder_bytes(builder) < BUILDER_BYTES &&
	    stack->samples <= UINT64_MAX - reading->kept &&
	    stack->weight <= UINT64_MAX - reading->kept_weight)
		return true;
	if (importer->n_batches == importer->max_batches)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile needs more than the %zu batches that a file of its "
				  "size may make\n"
				  "  import it in parts, under one capture",
				  importer->max_batches);
	if (builder && !hand_over(importer, false, error))
		return false;
	importer->builder = new_builder(importer);
	return true;
}

static bool add_stack(struct importer *importer, const struct imported_stack *stack, GError **error)
{
	struct tally_sample sample = { .cpu = -1,
				       .count = stack->samples,
				       .weight = stack->weight };
	uint32_t locations[TALLY_MAX_STACK_DEPTH];
	TallyBuilder *builder;

	if (!stack->samples && !stack->weight)
		return true;
	if (!make_room(importer, stack, error))
		return false;
	builder = importer->builder;
	for (size_t i = 0; i < stack->depth; i++)
		locations[i] = add_frame(builder, &stack->frames[i]);
	sample.node = tally_builder_add_stack(builder, locations, stack->depth);
	sample.label_set = add_label_set(importer, builder, stack);
	sample.ending = stack->is_cut  ? TALLY_ENDING(DEPTH)
			: stack->depth ? TALLY_ENDING(ROOT)
				       : TALLY_ENDING(MISSING);
	return tally_builder_add_sample(builder, 0, &sample);
}

bool import_add(struct importer *importer, struct imported_stack *stack, GError **error)
{
	bool added = add_stack(importer, stack, error);

	stack->depth = 0;
	stack->is_cut = false;
	return added;
}

/* A pprof file has an empty first string, and so a NUL. Users call any text of stacks folded. */
static const char *choose_format(const char *given, const char *data, size_t size)
{
	bool is_text = !memchr(data, '\0', size);

	if (is_text && (!given || !g_ascii_strcasecmp(given, "folded")) &&
	    is_perf_script(data, size))
		return "perf-script";
	return given ?: is_text ? "folded" : "pprof";
}

static bool read_plain(struct importer *importer, GBytes *plain, GError **error)
{
	size_t size;
	const char *data = g_bytes_get_data(plain, &size) ?: "";
	const char *format = choose_format(importer->options->format, data, size);

	for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
		if (g_ascii_strcasecmp(format, readers[i].name) == 0)
			return !size || (other_formats_check(data, size, error) &&
					 readers[i].read(importer, data, size, error));
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "the profile's format is not known\n"
			  "  give format=folded, format=pprof or format=perf-script");
}

TallyImport *tally_import_parse(const struct tally_import_options *options, GBytes *file,
				GError **error)
{
	g_autoptr(TallyImport) import = g_new0(TallyImport, 1);
	struct importer importer = { import, options, { TALLY_PROCESS_LABEL } };
	g_autoptr(GBytes) plain = tally_is_gzip(file)
					  ? tally_gunzip(file, TALLY_MAX_IMPORT_BYTES, error)
					  : g_bytes_ref(file);

	import->event = g_strdup(options->event);
	importer.max_batches =
		USUAL_BATCHES + g_bytes_get_size(file) / FILE_BYTES_PER_FURTHER_BATCH;
	if (!plain || !read_plain(&importer, plain, error)) {
		g_clear_pointer(&importer.builder, tally_builder_free);
		return NULL;
	}
	if (!importer.builder) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the profile has no samples\n"
				"  send the file with curl --data-binary @FILE");
		return NULL;
	}
	return hand_over(&importer, true, error) ? g_steal_pointer(&import) : NULL;
}

void tally_import_free(TallyImport *import)
{
	g_free(import->event);
	g_free(import->unit);
	g_free(import);
}
