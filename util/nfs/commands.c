/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/commands.h"

#include "common/print.h"
#include "nfs/draft.h"

#define SCRATCH_SIZE (16 * MIB)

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
	target_close(&target);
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
	/* A rename would get round the file's own protection. */
	return check_regular(place, "write") ?
		       -1 :
		       nfs_check(nfs_may_modify(nfs, &place->node.handle),
				 "write", place->path);
}

static int put_source(struct nfs *nfs, const struct nfs_job *job,
		      struct source *source)
{
	mode_t mode = S_ISREG(source->status.st_mode) ? source->status.st_mode :
							DEFFILEMODE;
	struct nfs_volume file;
	struct copy copy = { .volume = &file.volume,
			     .pace = job->pace,
			     .length = source->size };
	struct place place;
	struct draft draft;
	bool failed;

	if (find_target(nfs, job, &place))
		return -1;
	failed = draft_open(&draft, nfs, &place.folder, place.path) ||
		 nfs_volume_open(&file, nfs, &draft.node.handle, place.path,
				 job->map) ||
		 upload(&copy, source) ||
		 draft_publish(&draft, &place, mode_of_copy(mode));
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

/* Writes first if it is told to, and then reads. */
static int measure(struct nfs *nfs, const struct nfs_job *job,
		   const struct nfs_handle *handle, uint64_t length,
		   bool writes)
{
	struct bench_result results[2];
	struct bench bench = job->bench;
	struct nfs_volume file;
	size_t count = 0;

	bench.volume = &file.volume;
	bench.pace = job->pace;
	bench.length = length;
	if (nfs_volume_open(&file, nfs, handle, job->remote, job->map) ||
	    (writes && bench_run(&bench, true, &results[count++])) ||
	    bench_run(&bench, false, &results[count++]))
		return -1;
	print_bench(results, count, job->json);
	return 0;
}

int nfs_bench(struct nfs *nfs, const struct nfs_job *job)
{
	const uint64_t asked = job->bench.length;
	const struct nfs_node *node;
	struct place place;
	struct draft draft;
	int err;

	if (walk_to_existing(nfs, job->remote, &place))
		return -1;
	node = &place.node;
	if (node->attr.type != NFS_DIRECTORY)
		return check_regular(&place, "read") ?
			       -1 :
			       measure(nfs, job, &node->handle,
				       MIN(asked ? asked : UINT64_MAX,
					   node->attr.size),
				       false);

	err = draft_open(&draft, nfs, &node->handle, "a scratch file");
	if (!err)
		err = measure(nfs, job, &draft.node.handle,
			      asked ? asked : SCRATCH_SIZE, true);
	draft_close(&draft);
	return err;
}
