/*
 * A compiled method has a sorted table of PcDescs, one for each call and safepoint. Each points to
 * a scope: the offset of the scope that inlined it, a method's index and a bytecode's offset.
 */
#include "agent/runtimes/hotspot/site.h"

#include "agent/files/memory.h"
#include "tally/base/units.h"

#define MAX_INLINED 64
#define PCS_BYTES_PER_READ (8 * KIB)
#define MAX_PCS_BYTES MIB
#define SCOPES_BYTES_PER_READ (4 * KIB)
#define MAX_SCOPE_BYTES 15

struct reading {
	struct jvm *jvm;
	const struct blob *blob;
	uint64_t pc;
	struct nearby_code code;
	uint64_t scope; /* the offset of the first scope at or after the pc; 0 if there is none */
	bool is_exact;
	size_t depth;
	struct scope scopes[MAX_INLINED];
};

/* Returns whether the search is over. An interrupted instruction belongs to the next PcDesc. */
static bool search_pcs(struct reading *reading, struct cursor pcs, bool returned)
{
	const struct jvm_layout *layout = &reading->jvm->layout;
	int64_t wanted = (int64_t)(reading->pc - reading->blob->code) + !returned;
	size_t size = layout->sizes[TYPE_PC];
	const void *pc;

	while ((pc = cursor_take(&pcs, size))) {
		int32_t offset = (int32_t)jvm_field(layout, FIELD_PC_OFFSET, pc, size);

		if (offset >= wanted &&
		    (reading->scope = jvm_field(layout, FIELD_PC_SCOPE, pc, size))) {
			reading->is_exact = offset == wanted;
			return true;
		}
	}
	return false;
}

/* The code comes with the first part of the table, since each call to the reader costs. */
static bool read_code_and_pcs(struct reading *reading, bool returned)
{
	const struct blob *blob = reading->blob;
	size_t size = reading->jvm->layout.sizes[TYPE_PC];
	uint64_t left = blob->kind == BLOB_COMPILED ? blob->pcs_end - blob->pcs : 0;
	uint8_t pcs[PCS_BYTES_PER_READ];
	struct memory_range ranges[] = {
		{ blob->pcs, 0, pcs },
		{ reading->pc - CODE_BEFORE_BYTES, sizeof(reading->code), &reading->code },
	};

	if (left > MAX_PCS_BYTES)
		return false;
	do {
		ranges[0].size = MIN(left, sizeof(pcs) / size * size);
		if (!memory_read_ranges(reading->jvm->pid, ranges, G_N_ELEMENTS(ranges)))
			return false;
		ranges[0].address += ranges[0].size;
		left -= ranges[0].size;
	} while (!search_pcs(reading, cursor_over(pcs, ranges[0].size), returned) && left);
	return true;
}

/* A scope is written after the one that inlined it, so the chain leads backwards. */
static bool read_scopes(struct reading *reading)
{
	const struct blob *blob = reading->blob;
	uint64_t size = blob->scopes_end - blob->scopes, first = UINT64_MAX, end = 0;
	struct memory_range methods[MAX_INLINED];
	uint8_t bytes[SCOPES_BYTES_PER_READ];

	for (uint64_t at = reading->scope, limit = size; at; reading->depth++) {
		if (at >= limit || reading->depth == MAX_INLINED)
			return false;
		if (at < first) {
			end = MIN(at + MAX_SCOPE_BYTES, size);
			first = end - MIN(end, sizeof(bytes));
			if (!memory_read(reading->jvm->pid, blob->scopes + first, bytes,
					 end - first))
				return false;
		}
		struct cursor cursor = cursor_over(bytes + (at - first), end - at);
		struct scope *scope = &reading->scopes[reading->depth];

		limit = at;
		at = jvm_take_number(reading->jvm, &cursor);

		uint64_t index = jvm_take_number(reading->jvm, &cursor);

		scope->bytecode_offset = jvm_take_number(reading->jvm, &cursor) - 1;
		if (cursor.failed || !index)
			return false;
		methods[reading->depth] =
			(struct memory_range){ blob->metadata + (index - 1) * sizeof(uint64_t),
					       sizeof(uint64_t), &scope->method_address };
	}
	return memory_read_ranges(reading->jvm->pid, methods, reading->depth) &&
	       reading->scopes[reading->depth - 1].method_address == blob->method;
}

static bool find_methods(struct reading *reading, const struct site *site)
{
	const struct blob *blob = reading->blob;
	bool in_body = site->state == STATE_COMPLETE && reading->pc >= blob->frame_complete;

	if (blob->kind < BLOB_COMPILED ||
	    (blob->kind == BLOB_COMPILED && reading->pc >= blob->stubs))
		return true;
	if (in_body && reading->scope)
		return read_scopes(reading);
	reading->scopes[reading->depth++] = (struct scope){ blob->method, NO_BYTECODE };
	return true;
}

static bool read_site(struct reading *reading, bool returned, struct site *site)
{
	const struct blob *blob = reading->blob;
	uint64_t pc = reading->pc;

	site->state = STATE_COMPLETE;
	site->is_deopt_handler =
		returned && (pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1]);
	if (blob->kind == BLOB_INTERPRETER || site->is_deopt_handler)
		return true;
	if (!read_code_and_pcs(reading, returned))
		return false;
	if (!returned)
		site->state = x86_frame_state(blob, pc, &reading->code);
	else if (!x86_follows_call(pc, &reading->code, &site->call_target) && !reading->is_exact)
		return false;
	else if (!blob->frame_bytes)
		site->state = STATE_UNSIZED;
	return find_methods(reading, site);
}

struct site *site_at(struct jvm *jvm, uint64_t pc, bool returned)
{
	void *key = GSIZE_TO_POINTER(pc << 1 | returned);
	struct site *site = g_hash_table_lookup(jvm->sites, key);

	if (site && !site->blob->cookie.is_stale)
		return site;
	struct site read = { blob_at(jvm, pc) };
	struct reading reading = { jvm, read.blob, pc };

	if (!read.blob || !read_site(&reading, returned, &read))
		return NULL;
	site = arena_allocate(&jvm->arena, sizeof(*site) + reading.depth * sizeof(struct scope));
	*site = read;
	site->depth = reading.depth;
	memcpy(site->scopes, reading.scopes, reading.depth * sizeof(struct scope));
	g_hash_table_insert(jvm->sites, key, site);
	return site;
}
