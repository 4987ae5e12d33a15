#include "agent/runtimes/v8/site.h"

#include "agent/runtimes/v8/positions.h"
#include "tally/base/units.h"

/* Code lies in pages of this size. A larger function starts one, and runs on. */
#define HEAP_PAGE_BYTES (256 * KIB)
#define MAX_CODE_PAGES 4
#define FIRST_CHUNK_BYTES (4 * KIB)
#define CHUNK_BYTES (32 * KIB)
#define ABSENCE_NS (10 * NS_PER_S)
#define MAX_INLINING_DEPTH 64
#define INLINING_BYTES 16
#define PROLOGUE_BYTES 96
#define EPILOGUE_BYTES 32

enum { INSTRUCTIONS_CODE = 8, CODE_START = 40 };

static const uint8_t enter_frame[] = { 0x55, 0x48, 0x89, 0xe5 }; /* push rbp; mov rbp, rsp */
static const uint8_t leave_frame[] = { 0x48, 0x8b, 0xe5, 0x5d }; /* mov rsp, rbp; pop rbp */

/* The last header of instructions in a range, or 0. */
static uint64_t find_header_in(struct v8 *v8, uint64_t start, uint64_t end)
{
	g_autofree uint64_t *words = g_malloc(end - start);

	v8_read_memory(v8, start, words, end - start);
	for (uint64_t at = end - start; at;) {
		at -= 8;
		if (v8_type_of_map(v8, words[at / 8]) == v8->layout.instructions_type)
			return start + at;
	}
	return 0;
}

static uint64_t find_header(struct v8 *v8, uint64_t address)
{
	uint64_t page = address - address % HEAP_PAGE_BYTES, header = 0;

	for (uint64_t end = address & ~7ULL, size = FIRST_CHUNK_BYTES; !header && end > page;
	     size = CHUNK_BYTES) {
		uint64_t start = (end - 1) / size * size;

		header = find_header_in(v8, start, end);
		end = start;
	}
	for (int i = 1; !header && i < MAX_CODE_PAGES && page >= HEAP_PAGE_BYTES; i++) {
		page -= HEAP_PAGE_BYTES;
		header = find_header_in(v8, page, page + CHUNK_BYTES);
	}
	return header;
}

static void read_optimised(struct v8 *v8, const struct v8_object *object,
			   const struct v8_object *data, struct js_code *code)
{
	const struct v8_layout *layout = &v8->layout;
	uint64_t shared = v8_read_item(v8, data, layout->data_shared);
	struct v8_object wrapper;

	if (!v8_is_object(shared))
		return;
	if (layout->shared_wrapper_type &&
	    v8_read(v8, shared, &wrapper) == layout->shared_wrapper_type)
		shared = v8_field(&wrapper, 8);
	code->kind = CODE_OPTIMISED;
	code->shared = shared;
	code->data = data->address + 1;
	code->function = function_at(v8, shared);
	code->positions = v8_read_bytes(v8, v8_field(object, layout->code_positions));
	code->inlining = v8_read_bytes(v8, v8_read_item(v8, data, layout->data_inlining));
}

/*
 * In Node 18 the header is the Code. Later it points to one, which the collector moves by itself.
 */
static struct js_code *read_code(struct v8 *v8, uint64_t header)
{
	const struct v8_layout *layout = &v8->layout;
	struct js_code code = { cookie_new(), tally_monotonic_ns() };
	struct v8_object object, data;
	int type = v8_read(v8, header + 1, &object);

	cookie_add(&code.cookie, header, object.words[0], 8);
	code.start = header + layout->instructions_start;
	if (type != layout->code_type) {
		cookie_add(&code.cookie, header + INSTRUCTIONS_CODE,
			   v8_field(&object, INSTRUCTIONS_CODE), 8);
		type = v8_read(v8, v8_field(&object, INSTRUCTIONS_CODE), &object);
		code.start = v8_field(&object, CODE_START);
	}
	if (type != layout->code_type || code.start - header > HEAP_PAGE_BYTES)
		return NULL;
	code.size = (uint32_t)v8_field(&object, layout->code_size);
	cookie_add(&code.cookie, object.address + layout->code_size, code.size, 4);
	cookie_add(&code.cookie, object.address + layout->code_data,
		   v8_field(&object, layout->code_data), 8);

	type = v8_read(v8, v8_field(&object, layout->code_data), &data);
	if (type == layout->bytecode_type || type == layout->interpreter_data_type) {
		code.kind = CODE_BASELINE;
		code.bytecode =
			type == layout->bytecode_type ? data.address + 1 : v8_field(&data, 8);
	} else if (type != NO_TYPE) {
		read_optimised(v8, &object, &data, &code);
	}
	return memcpy(arena_allocate(&v8->arena, sizeof(code)), &code, sizeof(code));
}

static bool is_current(const struct v8 *v8, struct js_code *code)
{
	if (cookie_is_due(&code->cookie, v8->sample_ns))
		cookies_check(v8->pid, (struct cookie *[]){ &code->cookie }, 1);
	return !code->cookie.is_stale;
}

/* The index is by each code's end. */
static struct js_code *first_ending_after(const struct v8 *v8, uint64_t address)
{
	GTreeNode *node = g_tree_upper_bound(v8->codes, GSIZE_TO_POINTER(address));

	return node ? g_tree_node_value(node) : NULL;
}

static struct js_code *find_cached(const struct v8 *v8, uint64_t address)
{
	struct js_code *code = first_ending_after(v8, address);

	return code && code->start <= address && is_current(v8, code) ? code : NULL;
}

static struct js_code *find_code(struct v8 *v8, uint64_t address)
{
	struct js_code *code = find_cached(v8, address), *freed;
	uint64_t header = code ? 0 : find_header(v8, address);

	if (!header)
		return code;
	if (!(code = read_code(v8, header)) || address - code->start >= code->size)
		return NULL;
	while ((freed = first_ending_after(v8, code->start)) &&
	       freed->start < code->start + code->size)
		g_tree_remove(v8->codes, GSIZE_TO_POINTER(freed->start + freed->size));
	g_tree_insert(v8->codes, GSIZE_TO_POINTER(code->start + code->size), code);
	return code;
}

static uint32_t line_at(const struct js_function *function, struct position position)
{
	return position.offset < 0 ? function->first_line
				   : script_line(function->script, position.offset);
}

/* Each inlined call has its caller's position, and its function's place among the literals. */
static unsigned read_scopes(struct v8 *v8, const struct js_code *code, uint64_t address,
			    struct js_scope *scopes)
{
	struct position position = positions_find(code->positions, address - code->start);
	struct v8_object data, literals;
	unsigned depth = 0;

	if (position.inlining >= 0) {
		v8_read(v8, code->data, &data);
		v8_read(v8, v8_read_item(v8, &data, v8->layout.data_literals), &literals);
	}
	for (; position.inlining >= 0; depth++) {
		struct cursor entry = code->inlining;

		cursor_take(&entry, (uint64_t)position.inlining * INLINING_BYTES);

		uint64_t caller = cursor_u64(&entry);
		int32_t literal = (int32_t)cursor_u32(&entry);
		const struct js_function *function =
			literal < 0 ? code->function
				    : function_at(v8, v8_read_item(v8, &literals, literal));

		if (entry.failed || !function || depth + 1 == MAX_INLINING_DEPTH)
			return 0;
		scopes[depth] = (struct js_scope){ function, line_at(function, position) };
		position = position_unpack(caller);
	}
	scopes[depth] = (struct js_scope){ code->function, line_at(code->function, position) };
	return depth + 1;
}

/* Baseline code has a builtin make its frame, in its first few instructions. */
static void find_frame_state(const struct v8 *v8, uint64_t address, struct js_site *site)
{
	uint8_t start[PROLOGUE_BYTES], before[EPILOGUE_BYTES];
	uint64_t offset = address - site->code->start;

	v8_read_memory(v8, site->code->start, start, sizeof(start));
	v8_read_memory(v8, address - sizeof(before), before, sizeof(before));

	const uint8_t *enter = memmem(start, sizeof(start), enter_frame, sizeof(enter_frame));

	site->pushed_words = enter && offset == (uint64_t)(enter + 1 - start);
	site->may_lack_frame = (enter ? offset <= (uint64_t)(enter + 1 - start)
				      : site->code->kind == CODE_BASELINE && offset < 32) ||
			       memmem(before, sizeof(before), leave_frame, sizeof(leave_frame));
}

struct js_site *js_site_cached(const struct v8 *v8, uint64_t address)
{
	return g_hash_table_lookup(v8->sites, GSIZE_TO_POINTER(address));
}

struct js_site *js_site_at(struct v8 *v8, uint64_t address, bool is_generated)
{
	struct js_site *site = js_site_cached(v8, address);
	struct js_scope scopes[MAX_INLINING_DEPTH];

	if (site && (site->code ? is_current(v8, site->code)
				: !is_generated || (v8->sample_ns < site->expires_ns &&
						    !find_cached(v8, address))))
		return site;
	struct js_code *code = is_generated ? find_code(v8, address) : NULL;
	enum site_role role = site && !site->code && !code ? site->role : ROLE_UNKNOWN;
	unsigned depth = code && code->function ? read_scopes(v8, code, address, scopes) : 0;

	site = arena_allocate(&v8->arena, sizeof(*site) + depth * sizeof(*scopes));
	*site = (struct js_site){ code, v8->sample_ns + ABSENCE_NS, role, .depth = depth };
	memcpy(site->scopes, scopes, depth * sizeof(*scopes));
	if (code)
		find_frame_state(v8, address, site);
	g_hash_table_insert(v8->sites, GSIZE_TO_POINTER(address), site);
	return site;
}
