/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nfs ls */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "common/print.h"
#include "nfs/commands.h"
#include "nfs/remote.h"

/* As Linux shows an owner that it cannot map. */
#define NOBODY 65534

static const struct {
	char letter;
	const char *name;
} types[] = {
	[NFS_UNKNOWN_TYPE] = { '?', "unknown" },
	[NFS_FILE] = { '-', "file" },
	[NFS_DIRECTORY] = { 'd', "directory" },
	[NFS_BLOCK_DEVICE] = { 'b', "block-device" },
	[NFS_CHARACTER_DEVICE] = { 'c', "character-device" },
	[NFS_SYMLINK] = { 'l', "symlink" },
	[NFS_SOCKET] = { 's', "socket" },
	[NFS_FIFO] = { 'p', "fifo" },
};

static uint32_t shown_id(uint32_t id)
{
	return id == NFS_UNKNOWN_ID ? NOBODY : id;
}

/* As "ls -h" does: rounded up, and with a decimal below 10. */
static void print_size(uint64_t size, bool has_units)
{
	const char *prefix = "KMGTPE";
	uint64_t unit = KIB, tenths;

	if (!has_units || size < KIB) {
		printf("%12" PRIu64, size);
		return;
	}
	for (; howmany(size, unit) >= KIB; prefix++)
		unit *= KIB;
	tenths = size / unit * 10 + howmany(size % unit * 10, unit);
	if (tenths < 100)
		printf("%11.1f%c", (double)tenths / 10, *prefix);
	else
		printf("%11" PRIu64 "%c", howmany(size, unit), *prefix);
}

static void print_attr(const struct nfs_attr *attr, bool has_units)
{
	char mode[] = "?rwxrwxrwx", date[32] = "";
	time_t mtime = attr->mtime.tv_sec;
	struct tm local;

	if (attr->type == NFS_UNKNOWN_TYPE) {
		printf("%-10s %5s %5s %12s %16s ", "?", "?", "?", "?", "?");
		return;
	}
	mode[0] = types[attr->type].letter;
	for (unsigned int bit = 0; bit < 9; bit++)
		if (!(attr->rights.mode & 1U << bit))
			mode[9 - bit] = '-';
	/* The sticky bit, set-group-ID and set-user-ID. */
	for (unsigned int bit = 0; bit < 3; bit++) {
		char *letter = &mode[9 - 3 * bit];

		if (attr->rights.mode & (uint32_t)S_ISVTX << bit)
			*letter = (*letter == 'x' ? "tss" : "TSS")[bit];
	}
	if (localtime_r(&mtime, &local))
		strftime(date, sizeof(date), "%F %R", &local);
	printf("%s %5" PRIu32 " %5" PRIu32 " ", mode,
	       shown_id(attr->rights.uid), shown_id(attr->rights.gid));
	print_size(attr->size, has_units);
	printf(" %s ", date);
}

static json_object *entry_json(const struct listed *entry)
{
	const struct nfs_attr *attr = &entry->node.attr;
	json_object *object = json_object_new_object();

	json_add_text(object, "name", entry->name);
	json_add_text(object, "type", types[attr->type].name);
	if (attr->type == NFS_UNKNOWN_TYPE)
		return object;
	json_add_number(object, "size", attr->size);
	json_add_number(object, "mode", attr->rights.mode);
	json_add_number(object, "uid", shown_id(attr->rights.uid));
	json_add_number(object, "gid", shown_id(attr->rights.gid));
	json_object_object_add(object, "mtime",
			       json_object_new_int64(attr->mtime.tv_sec));
	return object;
}

static void print_listing(const struct listing *listing,
			  const struct nfs_job *job)
{
	json_object *list = job->json ? json_object_new_array() : NULL;

	for (size_t i = 0; i < listing->count; i++) {
		const struct listed *entry = &listing->entries[i];

		if (job->json) {
			json_object_array_add(list, entry_json(entry));
			continue;
		}
		if (job->long_list)
			print_attr(&entry->node.attr, job->has_units);
		print_text(stdout, entry->name);
		putchar('\n');
	}
	if (job->json)
		json_print(job->json, list);
}

int nfs_ls(struct nfs *nfs, const struct nfs_job *job)
{
	struct listing listing = { 0 };
	struct place place;
	int err;

	if (walk_to_existing(nfs, job->remote, true, &place))
		return -1;
	if (place.node.attr.type == NFS_DIRECTORY)
		err = list_folder(nfs, &place.node.handle, place.path,
				  &listing);
	else
		err = listing_add(&listing, last_name(job->remote),
				  &place.node);
	if (!err)
		print_listing(&listing, job);
	listing_free(&listing);
	return err;
}
