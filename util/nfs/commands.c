/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/commands.h"

#include "common/print.h"
#include "nfs/draft.h"

#define SCRATCH_SIZE (16 * MIB)
#define PRIVATE_MODE (S_IRUSR | S_IWUSR)

static int check_regular(const struct place *place, const char *verb)
{
	if (place->node.attr.type == NFS_FILE)
		return 0;
	if (place->node.attr.type == NFS_DIRECTORY)
		return nfs_check(NFS_ISDIR, verb, place->path);
	return fail("cannot %s %s: it is not a regular file", verb,
		    place->path);
}

/* The path for a copy of @source in @folder. */
static int path_within(char path[PATH_MAX], const char *folder,
		       const char *source)
{
	if (snprintf(path, PATH_MAX, "%s/%s", folder, last_name(source)) <
	    PATH_MAX)
		return 0;
	return nfs_check(NFS_NAMETOOLONG, "write in", folder);
}

static int check_unchanged(struct nfs *nfs, const struct place *place)
{
	const struct nfs_attr *before = &place->node.attr;
	struct nfs_node after = place->node;

	if (nfs_check(nfs_getattr(nfs, &after), "read", place->path))
		return -1;
	if (after.attr.size != before->size ||
	    after.attr.mtime != before->mtime ||
	    after.attr.mtime_nsec != before->mtime_nsec)
		return fail("%s changed during the copy", place->path);
	return 0;
}

int nfs_get(struct nfs *nfs, const struct nfs_job *job)
{
	const char *local = job->local;
	struct nfs_volume file;
	struct copy copy = { .volume = &file.volume, .pace = job->pace };
	char within[PATH_MAX];
	struct target target;
	struct place place;
	struct stat status;
	bool failed;

	if (walk_to_existing(nfs, job->remote, &place) ||
	    check_regular(&place, "read") ||
	    nfs_volume_open(&file, nfs, &place.node.handle, place.path,
			    job->map))
		return -1;
	/* The name is the user's, and never one that the server gave. */
	if (strcmp(local, "-") != 0 && !stat(local, &status) &&
	    S_ISDIR(status.st_mode)) {
		if (path_within(within, local, job->remote))
			return -1;
		local = within;
	}

	copy.length = place.node.attr.size;
	failed = target_open(&target, local, place.node.attr.rights.mode) ||
		 download(&copy, &target) || check_unchanged(nfs, &place) ||
		 target_finish(&target);
	target_close(&target, failed);
	if (failed)
		return -1;
	print_copy(&copy, job->json);
	return 0;
}

static int find_target(struct nfs *nfs, const struct nfs_job *job,
		       struct place *place)
{
	char within[PATH_MAX];

	if (walk(nfs, job->remote, place))
		return -1;
	if (place->exists && place->node.attr.type == NFS_DIRECTORY &&
	    strcmp(job->local, "-") != 0 &&
	    (path_within(within, place->path, job->local) ||
	     walk(nfs, within, place)))
		return -1;
	if (!place->exists)
		return 0;
	/* Better now than after the draft has been written. */
	return check_regular(place, "write") ?
		       -1 :
		       nfs_check(nfs_may_modify(nfs, &place->node.handle),
				 "write", place->path);
}

/* Private, unless the file system gives all files one mode, as FAT does. */
static mode_t mode_beside(const struct draft *draft, const struct place *place)
{
	const struct nfs_rights *old = &place->node.attr.rights;

	return memcmp(&draft->node.attr.rights, old, sizeof(*old)) ?
		       PRIVATE_MODE :
		       old->mode;
}

static int put_source(struct nfs *nfs, const struct nfs_job *job,
		      struct source *source)
{
	mode_t mode = source->status.st_mode;
	struct draft draft;
	struct copy copy = { .volume = &draft.file.volume,
			     .pace = job->pace,
			     .length = source->size };
	struct place place;
	bool failed;

	if (find_target(nfs, job, &place))
		return -1;
	/* The mode of a shell's pipe or a terminal is nobody's choice. */
	if (!strcmp(job->local, "-") && !S_ISREG(mode) && !S_ISBLK(mode))
		mode = DEFFILEMODE;
	mode = place.exists ? PRIVATE_MODE : mode_of_copy(mode);
	failed = draft_open(&draft, nfs, &place.folder, place.path, mode,
			    job->map) ||
		 draft_confine(&draft, place.exists ?
					       mode_beside(&draft, &place) :
					       mode) ||
		 upload(&copy, source) || draft_publish(&draft, &place, &copy);
	draft_close(&draft);
	if (failed)
		return -1;
	print_copy(&copy, job->json);
	return 0;
}

int nfs_put(struct nfs *nfs, const struct nfs_job *job)
{
	struct source source;
	int err = source_open(&source, job->local);

	if (!err)
		err = put_source(nfs, job, &source);
	source_close(&source);
	return err;
}

/* A scratch file is filled and written before it is read. */
static int measure(const struct nfs_job *job, struct volume *volume,
		   uint64_t length, bool is_scratch)
{
	struct bench_result results[2];
	struct bench bench = job->bench;
	size_t count = 0;

	bench.volume = volume;
	bench.pace = job->pace;
	bench.length = length;
	bench.fills = is_scratch;
	if (is_scratch && bench_run(&bench, true, &results[count++]))
		return -1;
	bench.fills = false;
	if (bench_run(&bench, false, &results[count++]))
		return -1;
	print_bench(results, count, job->json);
	return 0;
}

static int measure_scratch(struct nfs *nfs, const struct nfs_job *job,
			   const struct place *folder)
{
	uint64_t length = job->bench.length ? job->bench.length : SCRATCH_SIZE;
	struct draft draft;
	int err;

	if (job->is_read_only)
		return fail(
			"a scratch file cannot be written in %s: the URL says readonly",
			folder->path);
	if (job->bench.count)
		length = MIN(length, job->bench.count * job->pace.block);
	err = draft_open(&draft, nfs, &folder->node.handle, "a scratch file",
			 PRIVATE_MODE, job->map);
	if (!err)
		err = measure(job, &draft.file.volume, length, true);
	draft_close(&draft);
	return err;
}

int nfs_bench(struct nfs *nfs, const struct nfs_job *job)
{
	const uint64_t asked = job->bench.length ? job->bench.length :
						   UINT64_MAX;
	struct nfs_volume file;
	struct place place;

	if (walk_to_existing(nfs, job->remote, &place))
		return -1;
	if (place.node.attr.type == NFS_DIRECTORY)
		return measure_scratch(nfs, job, &place);
	if (check_regular(&place, "read") ||
	    nfs_volume_open(&file, nfs, &place.node.handle, place.path,
			    job->map))
		return -1;
	return measure(job, &file.volume, MIN(asked, place.node.attr.size),
		       false);
}
