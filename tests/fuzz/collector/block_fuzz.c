/* The store's own formats, as a damaged file would hold them. */
#include "collector/store/block_facts.h"
#include "collector/store/migrate/sqlite_block.h"
#include "collector/store/migrate/v1.h"
#include "collector/store/span.h"
#include "collector/store/sqlite/accumulator.h"
#include "collector/store/sqlite/projection.h"
#include "tests/support/fuzz.h"

static void read_cells(const Dictionary *dictionary, const struct cursor *blobs)
{
	g_autoptr(CellReader) reader = cell_reader_new();
	g_autoptr(CellReader) twin = cell_reader_new();
	g_autoptr(TallyTree) tree = tally_tree_new();
	g_autoptr(Cells) merged = NULL;
	g_autoptr(Accumulator) accumulator = accumulator_new();
	Projection *projection = projection_new(dictionary, tree, false);
	struct run *run;

	accumulator_extend(accumulator, dictionary->extent.nodes);
	projection_extend(projection, dictionary->extent);
	cell_reader_open(reader, blobs, CELLS_BLOBS);
	while ((run = cell_reader_next(reader)) &&
	       accumulator_add_run(accumulator, 1 + run->series % 3, run))
		continue;
	for (size_t i = 0; i < accumulator_size(accumulator); i++)
		projection_node(projection, accumulator_amount(accumulator, i).node);
	projection_free(projection);
	cell_reader_open(reader, blobs, CELLS_BLOBS);
	cell_reader_open(twin, blobs, CELLS_BLOBS);
	merged = cells_merge((CellReader *[]){ reader, twin }, 2, 1, NULL);
}

static void read_series_facts(struct cursor packed)
{
	g_autoptr(SeriesFacts) table = series_facts_new();
	g_autoptr(GString) again = g_string_new(NULL);

	if (series_facts_add_packed(table, packed, NULL, NULL))
		series_facts_pack(table, NULL, 1, again);
}

/* What a migration reads. */
static void read_version_1(const struct cursor *blobs)
{
	static const struct sqlite_dictionary dictionary = { .n_series = 100, .n_nodes = 100 };
	g_autoptr(GArray) facts = g_array_new(false, false, sizeof(struct store_facts));
	g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct load_sample));
	struct load_source *source = v1_source_new(blobs[0], blobs[1], NULL, NULL);

	g_clear_pointer(&source, v1_source_free);
	sqlite_block_facts(blobs[0], facts, NULL);
	sqlite_block_samples(blobs[0], blobs[1], blobs[2], &dictionary, samples, NULL);
}

/* One serves every input, since the sanitizer takes long over its large arrays. */
static Dictionary *empty_dictionary(void)
{
	static Dictionary *dictionary;

	if (!dictionary)
		dictionary = dictionary_new(1, 0);
	dictionary_drop_index(dictionary);
	g_string_chunk_clear(dictionary->text);
	g_hash_table_remove_all(dictionary->label_text);
	for (uint32_t i = 0; i < dictionary->extent.series; i++)
		g_free((void *)dictionary->series[i].labels.labels);
	dictionary->extent = EXTENT_EMPTY;
	return dictionary;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Dictionary *dictionary = empty_dictionary();
	G_GNUC_UNUSED g_autoptr(Source) source = source_new(data, size, NULL);
	G_GNUC_UNUSED g_autoptr(Span) span = span_unpack(data, size, NULL);
	g_autoptr(BlockFacts) block_facts = block_facts_new();
	struct cursor input = cursor_over(data, size), blobs[CELLS_BLOBS];

	block_facts_add(block_facts, input, NULL, NULL);
	read_series_facts(input);
	for (unsigned i = 0; i < CELLS_BLOBS; i++) {
		size_t length = cursor_u8(&input);

		length = MIN(length, input.left);
		blobs[i] = cursor_over(cursor_take(&input, length), length);
	}
	if (dictionary_unpack(dictionary, input, size % 8, NULL))
		dictionary_build_index(dictionary);
	read_cells(dictionary, blobs);
	read_version_1(blobs);
	return 0;
}
