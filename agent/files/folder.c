#include "agent/files/folder.h"

#include <dirent.h>
#include <sys/stat.h>

#include "agent/files/job.h"
#include "tally/base/cursor.h"

struct list_request {
	enum folder_kind kind;
	long position;
	char folder[PATH_MAX];
};

/* In a reply, each is followed by its name and a terminator. */
struct child {
	uint64_t inode, is_leaf;
	long next_position;
};

#define LONGEST_CHILD_BYTES (sizeof(struct child) + NAME_MAX + 1)

/* Replies with as many children as fit. */
static bool list_job(const void *bytes, struct reader_reply *reply)
{
	const struct list_request *request = bytes;
	bool of_cgroups = request->kind == FOLDER_OF_CGROUPS;
	uint64_t resource = job_resource(0, of_cgroups ? "cgroupfs" : request->folder);
	DIR *folder = job_wait_for(resource) ? opendir(request->folder) : NULL;
	char *out = reply->bytes, *end = out + reply->size - LONGEST_CHILD_BYTES;
	const struct dirent *entry;
	struct stat status = { 0 };

	if (!folder)
		return false;
	if (request->position)
		seekdir(folder, request->position);
	while (out <= end && (entry = readdir(folder))) {
		const char *name = entry->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		if (of_cgroups &&
		    (entry->d_type != DT_DIR || fstatat(dirfd(folder), name, &status, 0) != 0))
			continue;
		struct child child = { status.st_ino, status.st_nlink == 2, telldir(folder) };

		out = mempcpy(mempcpy(out, &child, sizeof(child)), name, strlen(name) + 1);
	}
	closedir(folder);
	reply->size = out - (char *)reply->bytes;
	return true;
}

bool folder_list(const char *folder, enum folder_kind kind, folder_visitor visit, void *context)
{
	g_autofree char *bytes = g_malloc(READER_MAX_REPLY_BYTES);
	struct list_request request = { kind };
	struct reader_reply reply;

	if (g_strlcpy(request.folder, folder, sizeof(request.folder)) >= sizeof(request.folder))
		return false;
	do {
		reply = (struct reader_reply){ bytes, READER_MAX_REPLY_BYTES };
		if (reader_run(&(struct reader_call){ list_job, &request, sizeof(request), folder },
			       &reply) != READ_OK)
			return false;
		for (struct cursor cursor = cursor_over(bytes, reply.size); cursor.left;) {
			struct child child;

			memcpy(&child, cursor_take(&cursor, sizeof(child)), sizeof(child));
			visit(context, cursor_string(&cursor), child.inode, child.is_leaf);
			request.position = child.next_position;
		}
	} while (reply.size > READER_MAX_REPLY_BYTES - LONGEST_CHILD_BYTES);
	return true;
}
