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
#define FRAME_WORK 32	     /* besides its name */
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

char *tally_import_label_name(const char *name)
{
	return g_strcanon(g_strndup(name, TALLY_MAX_LABEL_BYTES),
			  G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
}

int import_declare_label(struct importer *importer, const char *name)
{
	const char *const *own = importer->options->own_labels;
	const char **declared = importer->labels;
	int place = 0;

	if (!tally_label_name_is_valid(name) || tally_label_is_builtin(name) ||
	    g_str_equal(name, TALLY_CPU_LABEL) || (own && g_strv_contains(own, name)))
		return -1;
	while (declared[place] && !g_str_equal(declared[place], name))
		place++;
	if (place == TALLY_MAX_LABELS)
		return -1;
	declared[place] = declared[place] ?: g_string_chunk_insert(importer->label_names, name);
	return place;
}

uint64_t import_set_bare_unit(struct importer *importer)
{
	const struct tally_import_push *push = importer->options->push;
	bool is_given = push && push->unit;

	importer->import->unit = g_strdup(is_given ? push->unit : TALLY_UNIT_COUNT);
	return is_given ? push->scale : 1;
}

bool import_spend(struct importer *importer, size_t work, GError **error)
{
	const struct tally_import_push *push = importer->options->push;

	return !push || !__builtin_sub_overflow(*push->work_left, work, push->work_left) ||
	       tally_fail(error, TALLY_ERROR_TOO_LARGE,
			  "the request's stacks and labels are too large once they are spelled "
			  "out\n  send fewer profiles at a time, or send them more often");
}

void import_push(struct imported_stack *stack, struct imported_frame frame)
{
	frame.name.length = MIN(frame.name.length, TALLY_MAX_STRING_BYTES);
	stack->work += FRAME_WORK + frame.name.length;
	if (stack->depth < TALLY_MAX_STACK_DEPTH)
		stack->frames[stack->depth++] = frame;
	else
		stack->is_cut = true;
}

uint32_t import_line_number(int64_t line)
{
	return line > 0 && line <= INT32_MAX ? line : 0;
}

void import_drop_process_frame(struct imported_stack *stack)
{
	if (stack->depth < 2 || !stack->labels[0])
		return;

	const struct imported_frame *outermost = &stack->frames[stack->depth - 1];

	if (!outermost->mapping.path && !outermost->line &&
	    g_str_equal(outermost->name.text, stack->labels[0]))
		stack->depth--;
}

char *import_address_name(const struct tally_mapping *mapping, uint64_t address)
{
	const char *path = mapping->path ?: "";
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

	if (!*file)
		return g_strdup_printf("0x%" G_GINT64_MODIFIER "x", address);
	return g_strdup_printf("%.*s+0x%" G_GINT64_MODIFIER "x", TALLY_MAX_LABEL_BYTES, file,
			       address - mapping->start + mapping->offset);
}

bool import_frame_of_address(const struct tally_mapping *mapping, uint64_t address,
			     struct imported_frame *frame)
{
	const char *id = mapping->build_id ?: "", *path = mapping->path ?: "";
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	size_t digits = strspn(id, "0123456789abcdef");

	/* Only a program that is not position-independent lies so low, at its own addresses. */
	if (mapping->start > UINT32_MAX)
		address += mapping->offset - mapping->start;
	if (!digits || id[digits] || digits > TALLY_MAX_BUILD_ID_DIGITS || !*file || *file == '[' ||
	    strlen(file) > TALLY_MAX_LABEL_BYTES || address >= TALLY_FILE_OFFSET)
		return false;
	address |= mapping->start > UINT32_MAX ? TALLY_FILE_OFFSET : 0;
	*frame = (struct imported_frame){ .name = { file, strlen(file) },
					  .build_id = id,
					  .address = address,
					  .mapping = *mapping };
	return true;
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
				   frame->kind,
				   (uintptr_t)frame->build_id,
				   frame->address,
				   frame->mapping.start,
				   frame->mapping.size,
				   frame->mapping.offset,
				   (uintptr_t)frame->mapping.path,
				   (uintptr_t)frame->mapping.build_id,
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
	else if (frame->kind == TALLY_FILE(KERNEL))
		function = (struct tally_function){ TALLY_FILE(KERNEL), "", "[kernel]", 0, name };
	else if (frame->kind)
		function.kind = frame->kind;
	function.mapping = frame->mapping;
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
		bool is_usual = !stack->labels[i] || stack->labels[i] == importer->usual_labels[i];

		values[i] = is_usual ? stack->labels[i] : TALLY_OTHER;
		overflowed |= !is_usual;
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
	bool added;

	for (size_t i = 0; importer->options->push && importer->labels[i]; i++) {
		stack->labels[i] = stack->labels[i] ?: importer->usual_labels[i];
		stack->work += stack->labels[i] ? strlen(stack->labels[i]) : 0;
	}
	added = import_spend(importer, FRAME_WORK + stack->work, error) &&
		add_stack(importer, stack, error);
	stack->depth = stack->work = 0;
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

static bool read_file(struct importer *importer, void *file, GError **error)
{
	const struct tally_import_options *options = importer->options;
	g_autoptr(GBytes) plain = tally_is_gzip(file) && !options->push
					  ? tally_gunzip(file, TALLY_MAX_IMPORT_BYTES, error)
					  : g_bytes_ref(file);

	if (!plain)
		return false;

	size_t size;
	const char *data = g_bytes_get_data(plain, &size) ?: "";
	const char *format =
		options->push ? options->format : choose_format(options->format, data, size);

	importer->max_batches += g_bytes_get_size(file) / FILE_BYTES_PER_FURTHER_BATCH;
	for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
		if (g_ascii_strcasecmp(format, readers[i].name) == 0)
			return (!size && !options->push) ||
			       (import_spend(importer, size, error) &&
				other_formats_check(data, size, error) &&
				readers[i].read(importer, data, size, error));
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "the profile's format is not known\n"
			  "  give format=folded, format=pprof or format=perf-script");
}

static void apply_push(struct importer *importer, const struct tally_import_push *push)
{
	importer->import->aggregation = push->aggregation;
	for (size_t i = 0; i < push->n_labels; i++) {
		int place = import_declare_label(importer, push->labels[i].name);

		if (place >= 0)
			importer->usual_labels[place] = push->labels[i].value;
	}
}

static bool finish(struct importer *importer, GError **error)
{
	if (!importer->builder && !importer->options->push)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the profile has no samples\n"
				  "  send the file with curl --data-binary @FILE");
	/* An empty heap is a snapshot too, and an idle process is not a missing one. */
	importer->builder = importer->builder ?: new_builder(importer);
	return hand_over(importer, true, error);
}

TallyImport *import_run(const struct tally_import_options *options, import_reader read, void *input,
			GError **error)
{
	g_autoptr(TallyImport) import = g_new0(TallyImport, 1);
	g_autoptr(GStringChunk) label_names = g_string_chunk_new(KIB);
	struct importer importer = {
		import, options, { TALLY_PROCESS_LABEL }, label_names, .max_batches = USUAL_BATCHES
	};

	import->event = g_strdup(options->event);
	if (options->push)
		apply_push(&importer, options->push);
	if (read(&importer, input, error) && finish(&importer, error))
		return g_steal_pointer(&import);
	g_clear_pointer(&importer.builder, tally_builder_free);
	return NULL;
}

TallyImport *tally_import_parse(const struct tally_import_options *options, GBytes *file,
				GError **error)
{
	return import_run(options, read_file, file, error);
}

void tally_import_free(TallyImport *import)
{
	g_free(import->event);
	g_free(import->unit);
	g_free(import);
}
