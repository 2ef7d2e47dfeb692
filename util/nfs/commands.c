/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/commands.h"

#include "common/print.h"
#include "common/progress.h"
#include "nfs/draft.h"
#include "nfs/transfer.h"

#define SCRATCH_SIZE (16 * MIB)

int nfs_get(struct nfs *nfs, const struct nfs_job *job)
{
	struct copy copy = { .pace = job->pace };
	const char *local = job->local;
	char within[PATH_MAX];
	struct target target;
	struct place place;
	struct stat status;
	int err;

	if (walk_to_existing(nfs, job->remote, true, &place))
		return -1;
	if (place.node.attr.type == NFS_DIRECTORY)
		return fail("cannot read %s: %s; -r copies it", place.path,
			    strerror(EISDIR));
	if (check_regular(&place.node, "read", place.path))
		return -1;
	/* The name is the user's, and never one that the server gave. */
	if (strcmp(local, "-") != 0 && !stat(local, &status) &&
	    S_ISDIR(status.st_mode)) {
		if (join_path(within, local, last_name(job->remote)))
			return -1;
		local = within;
	}

	progress_begin();
	progress_expect(place.node.attr.size, 0);
	err = target_open(&target, local,
			  job->preserves ? PRIVATE_MODE :
					   place.node.attr.rights.mode);
	if (!err)
		err = get_file(nfs, job, &place.node, place.path, &target,
			       &copy);
	target_close(&target, err);
	return conclude_copy(err, &copy, job->json);
}

static int find_target(struct nfs *nfs, const struct nfs_job *job,
		       struct place *place)
{
	char within[PATH_MAX];

	if (walk(nfs, job->remote, true, place))
		return -1;
	if (!place->exists || place->node.attr.type != NFS_DIRECTORY ||
	    !strcmp(job->local, "-"))
		return 0;
	return join_path(within, place->path, last_name(job->local)) ?
		       -1 :
		       walk(nfs, within, true, place);
}

int nfs_put(struct nfs *nfs, const struct nfs_job *job)
{
	struct copy copy = { .pace = job->pace };
	struct source source;
	struct place place;
	int err = source_open(&source, job->local);

	if (err && S_ISDIR(source.status.st_mode))
		extend_failure("; -r copies it");
	if (!err)
		err = find_target(nfs, job, &place);
	if (!err) {
		progress_begin();
		if (source.size != SIZE_UNKNOWN)
			progress_expect(source.size, 0);
		err = put_file(nfs, job, &source, &place, &copy);
		conclude_copy(err, &copy, job->json);
	}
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
			 PRIVATE_MODE);
	if (!err)
		err = measure(job, &draft.file, length, true);
	draft_close(&draft);
	return err;
}

int nfs_bench(struct nfs *nfs, const struct nfs_job *job)
{
	const uint64_t asked = job->bench.length ? job->bench.length :
						   UINT64_MAX;
	struct place place;
	struct volume file = { .path = place.path };
	int err;

	if (walk_to_existing(nfs, job->remote, true, &place))
		return -1;
	if (place.node.attr.type == NFS_DIRECTORY)
		return measure_scratch(nfs, job, &place);
	if (nfs_check(rdmastor_nfs_open(nfs, &place.node, O_RDONLY,
					&file.handle),
		      "read", place.path))
		return -1;
	err = measure(job, &file, MIN(asked, place.node.attr.size), false);
	rdmastor_close(file.handle);
	return err;
}
