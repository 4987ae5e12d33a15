#include "tests/bench/simulator/pool.h"

#include <math.h>

#include "collector/store/digest.h"
#include "tally/base/intern.h"

struct function {
	uint64_t hash; /* the key */
	GArray *nodes; /* where it appears */
	uint32_t first_frame;
};

struct frame {
	uint64_t function, address; /* the key */
	struct pool_frame frame;
};

struct node {
	struct pool_node is; /* its parent and frame are the key */
	uint32_t stack, depth;
};

/* A stack of functions, whatever its addresses. */
struct stack {
	uint64_t hash; /* the key */
	uint64_t samples;
	uint32_t first_node;
};

struct drawn {
	uint32_t node;
	uint8_t ending;
	bool rare; /* its stack was seen once */
};

struct program {
	const char *name;
	GArray *samples, *rare; /* struct drawn: all, and the rare ones */
};

struct Pool {
	struct tally_intern functions, frames, nodes, stacks;
	GArray *programs;
	GStringChunk *text;
	double growth;
};

#define ROW(pool, table, index) ((struct table *)tally_intern_row(&(pool)->table##s, index))

static uint32_t add_frame(Pool *pool, const TallyBatch *batch, uint32_t location)
{
	struct tally_function function = batch->functions[batch->locations[location].function];
	uint64_t hash = digest_function_hash(&function);
	uint64_t key[] = { tally_intern_add(&pool->functions, &hash),
			   batch->locations[location].address };
	uint32_t index = tally_intern_add(&pool->frames, key);
	struct function *of = ROW(pool, function, key[0]);

	if (!of->nodes)
		*of = (struct function){ hash, g_array_new(false, false, sizeof(uint32_t)), index };
	function.build_id = g_string_chunk_insert_const(pool->text, function.build_id);
	function.file = g_string_chunk_insert_const(pool->text, function.file);
	function.name = g_string_chunk_insert_const(pool->text, function.name);
	function.source_file = g_string_chunk_insert_const(pool->text, function.source_file);
	ROW(pool, frame, index)->frame = (struct pool_frame){ function, key[1], of->first_frame };
	return index;
}

static uint32_t add_node(Pool *pool, uint32_t parent, uint32_t frame)
{
	uint32_t known = pool->nodes.n_rows;
	uint32_t index = tally_intern_add(&pool->nodes, (uint32_t[]){ parent, frame });
	struct function *function = ROW(pool, function, ROW(pool, frame, frame)->function);
	struct node *node = ROW(pool, node, index), *caller = ROW(pool, node, parent);
	uint64_t hash = digest_node_hash(ROW(pool, stack, caller->stack)->hash, function->hash);

	if (index < known)
		return index;
	node->stack = tally_intern_add(&pool->stacks, &hash);
	if (!ROW(pool, stack, node->stack)->first_node)
		ROW(pool, stack, node->stack)->first_node = index;
	node->is.first = ROW(pool, stack, node->stack)->first_node;
	node->depth = caller->depth + 1;
	g_array_append_val(function->nodes, index);
	return index;
}

static GArray *samples_of(Pool *pool, const char *comm)
{
	struct program program = { g_string_chunk_insert_const(pool->text, comm ? comm : "") };

	for (size_t i = 0; i < pool->programs->len; i++)
		if (pool_program_name(pool, i) == program.name)
			return g_array_index(pool->programs, struct program, i).samples;
	program.samples = g_array_new(false, false, sizeof(struct drawn));
	program.rare = g_array_new(false, false, sizeof(struct drawn));
	g_array_append_val(pool->programs, program);
	return program.samples;
}

static void add_batch(Pool *pool, const TallyBatch *batch)
{
	int reading = tally_batch_find_reading(batch->message, "cpu-clock");
	g_autofree uint32_t *nodes = g_new0(uint32_t, batch->n_nodes);

	for (size_t i = 1; i < batch->n_nodes; i++)
		nodes[i] = add_node(pool, nodes[batch->nodes[i].parent],
				    add_frame(pool, batch, batch->nodes[i].location));
	for (size_t i = 0; reading >= 0 && i < batch->samples[reading].n_rows; i++) {
		const struct tally_sample *row = &batch->samples[reading].rows[i];
		struct drawn drawn = { nodes[row->node], row->ending };
		const char *comm = tally_label_set_value(&batch->label_sets[row->label_set],
							 TALLY_PROCESS_LABEL);

		ROW(pool, stack, ROW(pool, node, drawn.node)->stack)->samples += row->count;
		for (uint64_t n = 0; n < row->count; n++)
			g_array_append_val(samples_of(pool, comm), drawn);
	}
}

static bool add_file(Pool *pool, const char *path, GError **error)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, error);
	g_autoptr(GBytes) bytes = file ? g_mapped_file_get_bytes(file) : NULL;
	g_autoptr(TallyUpload) upload = file ? tally_upload_open(bytes, UINT64_MAX) : NULL;

	while (!*error) {
		g_autoptr(GBytes) packed = tally_upload_next(upload, error);
		g_autoptr(TallyBatch) batch = packed ? tally_batch_decode(packed, error) : NULL;

		if (!batch)
			break;
		add_batch(pool, batch);
	}
	return !*error;
}

static void find_rare(const Pool *pool, const struct program *program)
{
	for (size_t i = 0; i < program->samples->len; i++) {
		struct drawn *drawn = &g_array_index(program->samples, struct drawn, i);

		drawn->rare = drawn->node &&
			      ROW(pool, stack, ROW(pool, node, drawn->node)->stack)->samples == 1;
		if (drawn->rare)
			g_array_append_vals(program->rare, drawn, 1);
	}
}

/* Where distinct stacks grow as a power of the samples, that power is the share seen once. */
static void measure_tail(Pool *pool)
{
	double once = 0, distinct = 0;

	for (uint32_t i = 0; i < pool->stacks.n_rows; i++) {
		once += ROW(pool, stack, i)->samples == 1;
		distinct += ROW(pool, stack, i)->samples > 0;
	}
	pool->growth = MIN(once / distinct, 0.99);
	for (size_t i = 0; i < pool->programs->len; i++)
		find_rare(pool, &g_array_index(pool->programs, struct program, i));
}

Pool *pool_load(char *const *paths, GError **error)
{
	g_autoptr(Pool) pool = g_new0(Pool, 1);

	tally_intern_init(&pool->functions, 8, sizeof(struct function));
	tally_intern_init(&pool->frames, 16, sizeof(struct frame));
	tally_intern_init(&pool->nodes, 8, sizeof(struct node));
	tally_intern_init(&pool->stacks, 8, sizeof(struct stack));
	tally_intern_add(&pool->nodes, (uint32_t[]){ 0, TALLY_ABSENT });
	tally_intern_add(&pool->stacks, &(uint64_t){ 0 });
	pool->programs = g_array_new(false, false, sizeof(struct program));
	pool->text = g_string_chunk_new(64 * KIB);
	for (; paths && *paths; paths++)
		if (!add_file(pool, *paths, error))
			return NULL;
	if (!pool->programs->len) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"give a recording with cpu-clock samples");
		return NULL;
	}
	measure_tail(pool);
	return g_steal_pointer(&pool);
}

void pool_free(Pool *pool)
{
	for (uint32_t i = 0; i < pool->functions.n_rows; i++)
		g_array_unref(ROW(pool, function, i)->nodes);
	for (size_t i = 0; i < pool->programs->len; i++) {
		g_array_unref(g_array_index(pool->programs, struct program, i).samples);
		g_array_unref(g_array_index(pool->programs, struct program, i).rare);
	}
	tally_intern_clear(&pool->functions);
	tally_intern_clear(&pool->frames);
	tally_intern_clear(&pool->nodes);
	tally_intern_clear(&pool->stacks);
	g_array_unref(pool->programs);
	g_string_chunk_free(pool->text);
	g_free(pool);
}

size_t pool_programs(const Pool *pool)
{
	return pool->programs->len;
}

const char *pool_program_name(const Pool *pool, size_t program)
{
	return g_array_index(pool->programs, struct program, program).name;
}

size_t pool_program_samples(const Pool *pool, size_t program)
{
	return g_array_index(pool->programs, struct program, program).samples->len;
}

const struct pool_frame *pool_frame(const Pool *pool, uint32_t frame)
{
	return &ROW(pool, frame, frame)->frame;
}

const struct pool_node *pool_node(const Pool *pool, uint32_t node)
{
	return &ROW(pool, node, node)->is;
}

size_t pool_frames(const Pool *pool)
{
	return pool->frames.n_rows;
}

size_t pool_nodes(const Pool *pool)
{
	return pool->nodes.n_rows;
}

double pool_growth(const Pool *pool)
{
	return pool->growth;
}

/*
 * The list's first stack is as likely as one seen once, and the chance of the rest falls off as
 * their number to the power of -1 / growth. The result stands for the stack of that number.
 */
static uint64_t draw_from_tail(const Pool *pool, const struct program *program, GRand *random)
{
	double power = pool->growth / (1 - pool->growth);
	double number = program->rare->len / power * pow(1 - g_rand_double(random), -power);

	return digest_node_hash(MIN(number, 1e18), 1);
}

/* Keeps a rare stack's innermost frames, and gives the last of them the callers of another. */
static void splice(const Pool *pool, uint64_t dice, struct pool_sample *sample)
{
	const struct node *node = ROW(pool, node, sample->node), *other;
	size_t n_frames = (dice >> 24 & 0xffff) % MIN(node->depth, POOL_MAX_SPLICE) + 1;
	const GArray *others;

	for (size_t i = 0; i < n_frames; i++, node = ROW(pool, node, node->is.parent))
		sample->frames[i] = node->is.frame;
	others = ROW(pool, function, ROW(pool, frame, sample->frames[n_frames - 1])->function)
			 ->nodes;
	other = ROW(pool, node, g_array_index(others, uint32_t, (dice & 0xffffff) % others->len));
	if (other->depth + n_frames <= TALLY_MAX_STACK_DEPTH) {
		sample->node = other->is.parent;
		sample->n_frames = n_frames;
	}
}

void pool_draw(const Pool *pool, size_t program, GRand *random, struct pool_sample *sample)
{
	const struct program *of = &g_array_index(pool->programs, struct program, program);
	struct drawn drawn =
		g_array_index(of->samples, struct drawn, g_rand_int(random) % of->samples->len);
	uint64_t dice = drawn.rare ? draw_from_tail(pool, of, random) : 0;

	if (dice)
		drawn = g_array_index(of->rare, struct drawn, (dice >> 40) % of->rare->len);
	sample->node = drawn.node;
	sample->n_frames = 0;
	sample->ending = drawn.ending;
	if (dice)
		splice(pool, dice, sample);
}
