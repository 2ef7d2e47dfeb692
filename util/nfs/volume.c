/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/volume.h"

#define UNSTABLE 0
/* Linux's client sends no more, so servers are not tested with more. */
#define USUAL_MAX_SEGMENTS 16
/* Those of WRITE, and those of READ, without their data. */
#define LONGEST_ARGUMENTS (4 + NFS_HANDLE_SIZE + 20)
#define LONGEST_RESULTS (4 + 88 + 12)

static struct nfs_volume *file_of(struct volume *volume)
{
	return CONTAINER_OF(volume, struct nfs_volume, volume);
}

static int start(struct volume *volume, struct io *io)
{
	struct nfs_volume *file = file_of(volume);
	struct rpc *rpc = &file->nfs->rpc;
	struct coder *out = nfs_begin(
		file->nfs, io->is_write ? NFS_WRITE : NFS_READ, &file->handle);
	struct span span;
	struct rpc_bulk bulk = { .kind = io->is_write ? READ_CHUNK :
							WRITE_CHUNK,
				 .span = &span,
				 .max_segments = 1 };
	size_t len;

	buffer_span(&io->buffer, io->done, io->len - io->done, &span);
	if (file->map != NFS_MAP_FMR)
		bulk.max_segments = MAX(rpc_max_segments(rpc, bulk.kind,
							 LONGEST_ARGUMENTS,
							 LONGEST_RESULTS),
					1);
	if (file->map == NFS_MAP_AUTO)
		bulk.max_segments = MIN(bulk.max_segments, USUAL_MAX_SEGMENTS);
	/* The pages that do not fit this call's list go into the next. */
	if (file->map == NFS_MAP_CHUNKS) {
		bulk.way = FI_RDMASTOR_WAY_CHUNKS;
		span.count = MIN(span.count, bulk.max_segments);
	}
	len = span_len(&span);

	put64(out, io->offset + io->done);
	put32(out, (uint32_t)len);
	if (io->is_write) {
		file->is_written = true;
		put32(out, UNSTABLE);
		put32(out, (uint32_t)len);
	}
	file->asked[io->slot].io = io;
	file->asked[io->slot].len = len;
	return rpc_send(rpc, io->slot, &bulk);
}

static void note_verifier(struct nfs_volume *file, uint64_t verifier)
{
	file->verifier_changed |= file->has_verifier &&
				  verifier != file->verifier;
	file->has_verifier = true;
	file->verifier = verifier;
}

/* These two give the number of bytes that were moved. */
static size_t get_write_results(struct nfs_volume *file, struct coder *in)
{
	size_t count;

	nfs_skip_change(in);
	count = get32(in);
	/* How stable it is already. */
	get32(in);
	note_verifier(file, get64(in));
	return count;
}

static size_t get_read_results(struct coder *in, size_t written,
			       bool *has_ended)
{
	size_t count;

	nfs_skip_attr(in);
	count = get32(in);
	*has_ended = get_bool(in);
	/* A server may write the padding too. */
	expect(in, get32(in) == count && written >= count);
	return count;
}

static int reap(struct volume *volume, struct io **answered)
{
	struct nfs_volume *file = file_of(volume);
	struct rpc_reply *reply = &file->nfs->reply;
	int status = nfs_await(file->nfs);
	bool has_ended = false;
	struct io *io;
	size_t count;

	if (status < 0)
		return status;
	*answered = io = file->asked[reply->slot].io;
	if (status == NFS_JUKEBOX)
		return 0;
	if (status)
		return nfs_check(status, io->is_write ? "write" : "read",
				 file->path);

	count = io->is_write ? get_write_results(file, &reply->results) :
			       get_read_results(&reply->results, reply->written,
						&has_ended);
	if (!expect(&reply->results, count <= file->asked[reply->slot].len))
		return nfs_end(file->nfs);
	io->done += count;
	if (has_ended && io->done < io->len)
		return fail("%s has shrunk on the server", file->path);
	return count ? 0 :
		       fail("the server %s none of %s, and gives no reason",
			    io->is_write ? "writes" : "reads", file->path);
}

static int commit(struct volume *volume)
{
	struct nfs_volume *file = file_of(volume);
	uint64_t verifier;
	bool changed;

	if (nfs_check(nfs_commit(file->nfs, &file->handle, &verifier), "write",
		      file->path))
		return -1;
	note_verifier(file, verifier);
	changed = file->verifier_changed;
	file->has_verifier = file->verifier_changed = false;
	return changed ? WRITES_LOST : 0;
}

static void abandon(struct volume *volume)
{
	struct nfs_volume *file = file_of(volume);

	/* A WRITE must not land after whatever is done to the file next. */
	if (file->is_written)
		rpc_drain(&file->nfs->rpc);
	else
		rpc_abandon(&file->nfs->rpc);
}

int nfs_volume_open(struct nfs_volume *file, struct nfs *nfs,
		    const struct nfs_handle *handle, const char *path,
		    enum nfs_map map)
{
	struct volume *volume = &file->volume;

	*file = (struct nfs_volume){
		.volume = { .fabric = nfs->rpc.fabric,
			    .unit = 1,
			    .start = start,
			    .reap = reap,
			    .sync = commit,
			    .abandon = abandon },
		.nfs = nfs,
		.handle = *handle,
		.path = path,
		.map = map,
	};
	if (nfs_check(nfs_fsinfo(nfs, handle, &volume->max_read,
				 &volume->max_write),
		      "open", path))
		return -1;
	volume->max_read = MIN(volume->max_read, nfs->params.max_read);
	volume->max_write = MIN(volume->max_write, nfs->params.max_write);
	return 0;
}
