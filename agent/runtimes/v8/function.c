#include "agent/runtimes/v8/function.h"

#include <stdatomic.h>

#include "agent/runtimes/v8/positions.h"
#include "agent/runtimes/v8/text.h"

/* Class constructors and the like follow the plain function's type. */
#define FUNCTION_TYPES 17
#define MAX_INLINE_LOCALS 75
#define MAX_DATA_HOPS 3

enum { SHARED_DATA = 8, FEEDBACK_SHARED = 24, SCOPE_N_LOCALS = 24, SCOPE_START = 32 };

/* What follows the locals in a ScopeInfo. Only a function's has an inferred name. */
struct scope_end {
	uint64_t name, slot, inferred_name, start;
};

static bool read_scope_end(const struct v8 *v8, const struct v8_object *scope,
			   struct scope_end *end)
{
	uint64_t n_locals = (uint32_t)v8_integer(v8_field(scope, SCOPE_N_LOCALS));
	uint64_t words = 1 + v8->layout.scope_locals + n_locals +
			 (n_locals < MAX_INLINE_LOCALS ? n_locals : 1);

	if (!v8_read_memory(v8, scope->address + 8 * words, end, sizeof(*end)))
		return false;
	if (!v8_is_object(end->inferred_name))
		*end = (struct scope_end){ 0 };
	else if (8 * v8->layout.scope_locals > SCOPE_START)
		end->start = v8_field(scope, SCOPE_START);
	return true;
}

static char *qualified_name(struct v8 *v8, const struct script *script, const struct scope_end *end)
{
	g_autofree char *name = text_read(v8, end->name);
	g_autofree char *inferred = name && !*name ? text_read(v8, end->inferred_name) : NULL;
	const char *own = name && *name ? name : inferred, *dot = *script->module ? "." : "";

	if (!own)
		return NULL;
	if (*own || !end->start)
		return g_strconcat(script->module, dot, *own ? own : "<module>", NULL);
	return g_strdup_printf("%s%s<anonymous:%u>", script->module, dot,
			       script_line(script, v8_integer(end->start)));
}

static const struct js_function *function_of(struct v8 *v8, const struct v8_object *shared)
{
	static atomic_uint serial;
	uint64_t scope_word = v8_field(shared, v8->layout.shared_scope);
	uint64_t script_word = v8_field(shared, v8->layout.shared_script);
	const struct script *script;
	struct v8_object scope;
	struct scope_end end;

	if (v8_read(v8, scope_word, &scope) != v8->layout.scope_type ||
	    !read_scope_end(v8, &scope, &end))
		return NULL;
	struct js_function *function =
		g_hash_table_lookup(v8->functions, GSIZE_TO_POINTER(shared->address));
	uint64_t identity[] = { scope_word, script_word, end.name, end.start };

	if (function && memcmp(function->identity, identity, sizeof(identity)) == 0)
		return function;
	g_autofree char *name =
		(script = script_at(v8, script_word)) ? qualified_name(v8, script, &end) : NULL;

	if (!name)
		return NULL;
	function = arena_allocate(&v8->arena, sizeof(*function) + strlen(name) + 1);
	function->serial = ++serial ?: ++serial;
	function->first_line = script_line(script, v8_integer(end.start));
	function->script = script;
	memcpy(function->identity, identity, sizeof(identity));
	stpcpy(function->name, name);
	g_hash_table_insert(v8->functions, GSIZE_TO_POINTER(shared->address), function);
	return function;
}

const struct js_function *function_at(struct v8 *v8, uint64_t shared)
{
	struct v8_object object;

	return v8_read(v8, shared, &object) == v8->layout.shared_type ? function_of(v8, &object)
								      : NULL;
}

static bool read_closure(struct v8 *v8, uint64_t word, struct v8_object *closure)
{
	return (unsigned)(v8_read(v8, word, closure) - v8->layout.function_type) < FUNCTION_TYPES;
}

/* These two give 0 if the word is no such thing. */
static uint64_t shared_of_closure(struct v8 *v8, uint64_t word)
{
	struct v8_object closure;

	return read_closure(v8, word, &closure) ? v8_field(&closure, v8->layout.function_shared)
						: 0;
}

static uint64_t shared_of_feedback(struct v8 *v8, uint64_t word)
{
	struct v8_object vector;

	return v8_read(v8, word, &vector) == v8->layout.feedback_type
		       ? v8_field(&vector, FEEDBACK_SHARED)
		       : 0;
}

/* Baseline code, or a copy of the interpreter's entry, may stand between the two. */
static bool owns(struct v8 *v8, uint64_t word, uint64_t bytecode, struct v8_object *shared)
{
	if (!v8_is_object(bytecode) || v8_read(v8, word, shared) != v8->layout.shared_type)
		return false;
	uint64_t data = v8_field(shared, SHARED_DATA);

	for (int hops = 0; data != bytecode && hops < MAX_DATA_HOPS; hops++) {
		struct v8_object between;
		int type = v8_read(v8, data, &between);

		if (type != v8->layout.code_type && type != v8->layout.interpreter_data_type)
			return false;
		data = v8_field(&between, type == v8->layout.code_type ? v8->layout.code_data : 8);
	}
	return data == bytecode;
}

static struct bytecode *read_bytecode(struct v8 *v8, uint64_t word, uint64_t owner)
{
	struct bytecode bytecode = { cookie_new(), owner };
	struct v8_object shared, object;

	if (!owns(v8, owner, word, &shared) ||
	    v8_read(v8, word, &object) != v8->layout.bytecode_type ||
	    !(bytecode.function = function_of(v8, &shared)))
		return NULL;
	for (int at = 0; at < 24; at += 8)
		cookie_add(&bytecode.cookie, object.address + at, v8_field(&object, at), 8);
	for (int at = 0; at <= SHARED_DATA; at += SHARED_DATA)
		cookie_add(&bytecode.cookie, shared.address + at, v8_field(&shared, at), 8);
	cookie_add(&bytecode.cookie, shared.address + v8->layout.shared_scope,
		   v8_field(&shared, v8->layout.shared_scope), 8);
	bytecode.positions = v8_read_bytes(v8, v8_field(&object, v8->layout.bytecode_positions));

	struct bytecode *kept = arena_allocate(&v8->arena, sizeof(*kept));

	*kept = bytecode;
	g_hash_table_insert(v8->bytecodes, GSIZE_TO_POINTER(word), kept);
	return kept;
}

struct bytecode *bytecode_cached(const struct v8 *v8, uint64_t word)
{
	return g_hash_table_lookup(v8->bytecodes, GSIZE_TO_POINTER(word));
}

struct bytecode *bytecode_at(struct v8 *v8, uint64_t word, const struct js_frame *frame)
{
	struct bytecode *known = bytecode_cached(v8, word), *found;

	if (known && cookie_is_due(&known->cookie, v8->sample_ns))
		cookies_check(v8->pid, (struct cookie *[]){ &known->cookie }, 1);
	if (known && !known->cookie.is_stale)
		return known;
	/* Its cookie also changes when it gets baseline code. */
	found = known ? read_bytecode(v8, word, known->shared) : NULL;
	if (found && found->function == known->function)
		return found;
	g_hash_table_remove(v8->bytecodes, GSIZE_TO_POINTER(word));
	found = read_bytecode(v8, word, shared_of_closure(v8, frame->closure));
	for (size_t i = 0; !found && i < G_N_ELEMENTS(frame->feedback); i++)
		found = read_bytecode(v8, word, shared_of_feedback(v8, frame->feedback[i]));
	return found;
}

uint32_t bytecode_line(const struct v8 *v8, const struct bytecode *bytecode,
		       const struct js_frame *frame)
{
	/* The frame counts from the tagged pointer. */
	int64_t offset =
		(int64_t)v8_integer(frame->bytecode_offset) + 1 - v8->layout.bytecode_start;
	struct position position = positions_find(bytecode->positions, MAX(offset, 0));

	return position.offset < 0 || v8_is_object(frame->bytecode_offset) || offset < 0
		       ? bytecode->function->first_line
		       : script_line(bytecode->function->script, position.offset);
}

bool closure_is_builtin(struct v8 *v8, uint64_t closure)
{
	size_t slot = closure / 8 % KNOWN_CLOSURES;
	struct v8_object shared;

	if (v8->closures[slot].address != closure) {
		v8->closures[slot].address = closure;
		v8->closures[slot].is_builtin =
			v8_read(v8, shared_of_closure(v8, closure), &shared) ==
				v8->layout.shared_type &&
			v8_read(v8, v8_field(&shared, v8->layout.shared_script), &shared) !=
				v8->layout.script_type;
	}
	return v8->closures[slot].is_builtin;
}

bool closure_owns_bytecode(struct v8 *v8, const struct js_frame *frame)
{
	struct v8_object shared;

	return owns(v8, shared_of_closure(v8, frame->closure), frame->bytecode, &shared);
}

/* Another closure may have taken its place, but hardly with the same context. */
bool closure_contradicts(struct v8 *v8, const struct js_frame *frame, uint64_t shared)
{
	struct v8_object closure;

	return read_closure(v8, frame->closure, &closure) &&
	       v8_field(&closure, v8->layout.function_context) == frame->context &&
	       v8_field(&closure, v8->layout.function_shared) != shared;
}
