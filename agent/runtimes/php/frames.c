#include "agent/runtimes/php/frames.h"

#include <stdio.h>

#include "agent/runtimes/interpreter/frames.h"
#include "agent/runtimes/interpreter/read_later.h"
#include "agent/runtimes/php/objects.h"

#define BANNER "X-Powered-By: PHP/"

G_STATIC_ASSERT(sizeof(struct php_target) <= WALK_DETAIL_WORDS * sizeof(uint64_t));

struct php_file {
	struct runtime_file file;
	struct php_target target; /* with the file's own address */
};

static struct runtime_file *recognise(const TallyElf *elf)
{
	struct php_file php = { .file.jit_shares_loop_frame = true };
	char version[BANNER_BYTES] = "", *rest;
	Elf64_Sym loop;

	if (!tally_elf_find_export(elf, "execute_ex", &loop))
		return NULL;
	runtime_find_banner(elf, BANNER, version);

	uint8_t major = strtoul(version, &rest, 10), minor = strtoul(rest + !!*rest, NULL, 10);

	/* A thread-safe build has its globals in thread-local storage. */
	php.target.globals = runtime_find_export(elf, "executor_globals");
	php.file.loop_address = loop.st_value;
	php.file.loop_size = loop.st_size;
	snprintf(php.file.label, sizeof(php.file.label), "php%u.%u%s", major, minor,
		 php.target.globals ? "" : "zts");
	for (const struct php_layout *layout = php_layouts; layout->minor; layout++)
		if (major == 8 && layout->minor == minor)
			php.target.layout = *layout;
	php.file.is_supported =
		php.target.globals && php.target.layout.minor && runtime_is_native(elf);
	return g_memdup2(&php, sizeof(php));
}

static void aim(const struct runtime_file *file, uint64_t bias, struct walk_target *walk_target)
{
	struct php_target target = ((const struct php_file *)file)->target;

	target.globals += bias;
	memcpy(walk_target->details, &target, sizeof(target));
}

/* Functions are merged by name, so those that have none go by their place. */
char *php_name(const struct function_texts *texts)
{
	const char *file = basename(texts->path);
	unsigned line = texts->note->first_line;

	if (!*texts->name)
		return *file ? g_strdup_printf("{main:%s}", file) : g_strdup("");
	if (strstr(texts->name, "{closure"))
		return *texts->owner ? g_strdup_printf("%s::{closure:%u}", texts->owner, line)
				     : g_strdup_printf("{closure:%s:%u}", file, line);
	return g_strconcat(texts->owner, *texts->owner ? "::" : "", texts->name, NULL);
}

static void take_note(void *codes, const struct note_header *note, size_t size)
{
	functions_take_note(codes, note, size, php_name);
}

/* A forked worker has not touched most of opcache's shared memory. */
static void complete(Codes *codes, void *unread, const struct process_runtime *runtime, pid_t tid)
{
	const struct php_layout *layout = &((const struct php_file *)runtime->file)->target.layout;
	struct function_note *note = unread;

	for (enum text_role role = 0; role < NOTE_TEXTS; role++)
		if (note->texts[role].state == TEXT_IN_OBJECT)
			php_locate_text(&tid, layout, role, note->texts[role].address,
					&note->texts[role]);
	functions_complete_note(codes, note, tid, php_name);
}

static const struct interpreter php = { TALLY_FILE(PHP), "[php]", complete };

const struct runtime php_runtime = {
	.add_frames = interpreter_add_frames,
	.describe = interpreter_describe,
	.recognise = recognise,
	.new_state = interpreter_new_state,
	.free_state = interpreter_free_state,
	.aim = aim,
	.take_note = take_note,
	.interpreter = &php,
	.command = "php",
};
