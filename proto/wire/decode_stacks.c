/* Decodes a batch's files, functions, locations and tree of stacks. */
#include "proto/wire/decode.h"

static bool check_files(const Tally__Batch *message, GError **error)
{
	for (size_t i = 0; i < message->n_files; i++) {
		const Tally__File *file = message->files[i];
		const char *id = tally_str(file->build_id);

		if ((unsigned)file->kind >= TALLY_FILE_KINDS)
			return refuse(error, "a file is of unknown kind %u", (unsigned)file->kind);
		if (!decode_check_name(file->name, "a file's name", error) ||
		    !decode_check_text(file->mapping_path, TALLY_MAX_STRING_BYTES, "a path",
				       error) ||
		    !decode_check_name(file->mapping_build_id, "a mapping's build ID", error) ||
		    !decode_check_text(file->build_id, TALLY_MAX_BUILD_ID_DIGITS, "a build ID",
				       error))
			return false;
		id += *id == 'x';
		if (id[strspn(id, "0123456789abcdef")])
			return refuse(error, "a build ID is not in lower-case hex");
	}
	return true;
}

static const char *text_or_null(ProtobufCBinaryData bytes)
{
	return bytes.len ? tally_str(bytes) : NULL;
}

static bool read_functions(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_function_file;

	if (message->n_function_start != n || message->n_function_name != n ||
	    !decode_column_fits(message->n_function_source_file, n) ||
	    !decode_column_fits(message->n_function_start_line, n))
		return refuse(error, "its function arrays differ in length");

	struct tally_function *rows = decode_new_table(batch, n, sizeof(*rows), error);

	for (size_t i = 0; rows && i < n; i++) {
		uint32_t index = message->function_file[i];
		const char *name = decode_string(message, message->function_name[i]);
		const char *source_file = decode_string(
			message,
			message->n_function_source_file ? message->function_source_file[i] : 0);
		bool same_file = i && index == message->function_file[i - 1];

		if (index >= message->n_files || !name || !source_file)
			return refuse(error, "function %zu refers to no file or no string", i);

		const Tally__File *file = message->files[index];

		rows[i] = (struct tally_function){
			.kind = file->kind,
			.build_id = tally_str(file->build_id),
			.file = tally_str(file->name),
			.start = message->function_start[i] + (same_file ? rows[i - 1].start : 0),
			.name = name,
			.source_file = source_file,
			.start_line = message->n_function_start_line
					      ? message->function_start_line[i]
					      : 0,
			.mapping = { file->mapping_start, file->mapping_size, file->mapping_offset,
				     text_or_null(file->mapping_path),
				     text_or_null(file->mapping_build_id) },
		};
	}
	batch->functions = rows;
	batch->n_functions = n;
	return rows;
}

static bool read_locations(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_location_function;
	uint64_t function = 0;

	if (message->n_location_offset != n || !decode_column_fits(message->n_location_line, n) ||
	    !decode_column_fits(message->n_location_inlined, n))
		return refuse(error, "its location arrays differ in length");

	struct tally_location *rows = decode_new_table(batch, n, sizeof(*rows), error);

	for (size_t i = 0; rows && i < n; i++) {
		function += message->location_function[i];
		if (function >= batch->n_functions)
			return refuse(error, "location %zu refers to no function", i);
		rows[i].function = function;
		rows[i].address = batch->functions[function].start + message->location_offset[i];
		rows[i].line = message->n_location_line ? message->location_line[i] : 0;
		rows[i].inlined = message->n_location_inlined && message->location_inlined[i];
	}
	batch->locations = rows;
	batch->n_locations = n;
	return rows;
}

static bool read_nodes(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_node_parent;

	if (message->n_node_location != n)
		return refuse(error, "its node arrays differ in length");

	struct tally_node *rows = decode_new_table(batch, n + 1, sizeof(*rows), error);
	uint16_t *depths = rows ? decode_new_table(batch, n + 1, sizeof(*depths), error) : NULL;

	if (!depths)
		return false;
	rows[0] = (struct tally_node){ 0 };
	depths[0] = 0;
	for (size_t i = 1; i <= n; i++) {
		uint32_t back = message->node_parent[i - 1];

		rows[i] = (struct tally_node){ back ? i - back : 0, message->node_location[i - 1] };
		if (back >= i || rows[i].location >= batch->n_locations)
			return refuse(error, "node %zu refers to no parent or no location", i);
		depths[i] = depths[rows[i].parent] + 1;
		if (depths[i] > TALLY_MAX_STACK_DEPTH)
			return refuse(error, "a stack is deeper than %d frames",
				      TALLY_MAX_STACK_DEPTH);
	}
	batch->nodes = rows;
	batch->n_nodes = n + 1;
	return true;
}

bool decode_stacks(TallyBatch *batch, GError **error)
{
	return check_files(batch->message, error) && read_functions(batch, error) &&
	       read_locations(batch, error) && read_nodes(batch, error);
}
