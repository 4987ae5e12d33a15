#include "agent/process/user_stack.h"

#include "agent/unwind/walk.h"

#define JIT_KEY (1ULL << 62)

/*
 * The C library keeps no frame pointer, and musl has no unwind tables, so a walk can stop a frame
 * or two short of the entry. One that stops in these, or in the caller of `main`, has lost nothing
 * of the program's.
 */
static const char *const starters[] = {
	"__libc_start_call_main",
	"__libc_start_main",
	"libc_start_main_stage2",
	"start_thread",
	/* Go's scheduler runs on a stack of its own, and clears the frame pointer to get there. */
	"runtime.mcall",
	"runtime.morestack",
	"runtime.clone",
	NULL,
};

static const struct mapping *mapping_at(const struct user_stack *stack, struct code_point point)
{
	return maps_find(stack->process->maps, point.address);
}

static struct site *site_at(struct user_stack *stack, const struct mapping *mapping,
			    struct code_point point)
{
	if (!mapping || !mapping->binary)
		return NULL;
	return sites_get(stack->sites, mapping, stack->process->pid, point);
}

static bool find_rule(void *context, struct code_point point, struct rule *rule)
{
	struct user_stack *stack = context;
	const struct mapping *mapping = mapping_at(stack, point);

	if (mapping && mapping->binary)
		tally_builder_expect_location(stack->builder, site_key(mapping, point));
	const struct site *site = site_at(stack, mapping, point);

	*rule = site ? site->rule : (struct rule){ .kind = RULE_NONE };
	return mapping;
}

static bool find_entry(void *context, struct code_point point, struct cfi_entry *entry,
		       uint64_t *address)
{
	struct user_stack *stack = context;
	const struct mapping *mapping = mapping_at(stack, point);
	const struct site *site = site_at(stack, mapping, point);
	const struct image *image =
		site ? images_get(stack->images, mapping, stack->process->pid) : NULL;

	if (!image)
		return false;
	*address = site->address;
	return rules_find_entry(image->rules, site->address, entry);
}

static bool follows_call(void *context, struct code_point point)
{
	struct user_stack *stack = context;
	const struct mapping *mapping = mapping_at(stack, point);
	struct site *site = site_at(stack, mapping, point);
	const struct image *image =
		site && site->call == SITE_CALL_UNKNOWN
			? images_get(stack->images, mapping, stack->process->pid)
			: NULL;

	if (image)
		site->call = rules_follows_call(image->rules, site->address + 1)
				     ? SITE_AFTER_CALL
				     : SITE_NOT_AFTER_CALL;
	return !site || site->call != SITE_NOT_AFTER_CALL;
}

/* Some runtimes keep their code in a file, to map it twice. */
static bool is_generated(const struct mapping *mapping)
{
	return !mapping->binary ||
	       (mapping->binary->is_not_elf && !binary_is_vdso(mapping->binary)) ||
	       (!mapping->binary->id && g_str_has_prefix(mapping->binary->name, "memfd:"));
}

/* With no file there is no offset, and an address must not leave the host. */
static uint32_t locate_generated(struct user_stack *stack, const struct mapping *mapping,
				 uint64_t address)
{
	const JitMap *map = processes_jit_map(stack->processes, stack->process);
	uint64_t line = map ? jit_map_find(map, address) : 0, key = line ? JIT_KEY | line : 0;
	uint32_t location =
		key ? tally_builder_find_location(stack->builder, key) : TALLY_NO_LOCATION;
	char name[TALLY_MAX_STRING_BYTES];

	if (location != TALLY_NO_LOCATION)
		return location;
	bool named = line && jit_map_read_name(map, line, address, name);
	struct tally_function function = { TALLY_FILE(JIT), "",
					   !named && mapping->binary ? mapping->binary->name
								     : "[jit]",
					   0, named ? name : "" };

	return tally_builder_add_location(stack->builder, key, &function, 0);
}

static uint32_t locate(struct user_stack *stack, struct code_point point)
{
	const struct mapping *mapping = mapping_at(stack, point);
	struct tally_function function = { TALLY_FILE(NONE), "", "", 0, "" };

	if (!mapping)
		return tally_builder_add_location(stack->builder, 0, &function, 0);
	if (is_generated(mapping))
		return locate_generated(stack, mapping, point.address);
	uint32_t location = tally_builder_find_location(stack->builder, site_key(mapping, point));

	if (location != TALLY_NO_LOCATION)
		return location;
	const struct site *site = site_at(stack, mapping, point);

	function.kind = TALLY_FILE(USER);
	function.file = mapping->binary->name;
	/* Without the file's headers its addresses are unknown, so no symbols can join later. */
	if (!site)
		return tally_builder_add_location(stack->builder, 0, &function, 0);
	function.build_id = mapping->binary->id;
	function.start = site->address - site->into_function;
	function.name = sites_name(stack->sites, site);
	return tally_builder_add_location(stack->builder, site->key, &function, site->address);
}

static const char *name_at(struct user_stack *stack, struct code_point point)
{
	const struct site *site = site_at(stack, mapping_at(stack, point), point);

	return site ? sites_name(stack->sites, site) : "";
}

static Tally__Ending judge(struct user_stack *stack, const struct walk_frames *frames,
			   Tally__Ending ending)
{
	if (ending == TALLY_ENDING(ROOT) || ending == TALLY_ENDING(DEPTH) ||
	    ending == TALLY_ENDING(MISSING))
		return ending;
	const struct code_point *last = &frames->points[frames->depth - 1];

	if (g_strv_contains(starters, name_at(stack, *last)) ||
	    (frames->depth > 1 && strcmp(name_at(stack, last[-1]), "main") == 0 &&
	     strcmp(name_at(stack, *last), "main") != 0))
		return TALLY_ENDING(ROOT);
	const struct mapping *mapping = mapping_at(stack, *last);

	if (mapping && !is_generated(mapping) && !site_at(stack, mapping, *last))
		return TALLY_ENDING(NO_FILE);
	return ending;
}

Tally__Ending user_stack_add(struct user_stack *stack, const struct record_sample *sample,
			     uint64_t pc, struct locations *locations)
{
	const struct walk_code code = { stack, find_rule, find_entry, follows_call };
	struct walk_frames frames = { .points = locations->walked,
				      .max_depth = TALLY_MAX_STACK_DEPTH - locations->depth };
	Tally__Ending ending = walk_stack(sample, pc, &code, &frames);

	for (size_t i = 0; i < frames.depth; i++)
		locations->at[locations->depth++] = locate(stack, frames.points[i]);
	return judge(stack, &frames, ending);
}
