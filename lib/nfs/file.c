/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nfs/file.h"

#include <stdlib.h>

#include "lib/nfs/client.h"

/* Linux's client sends no more, so servers are not tested with more. */
#define USUAL_MAX_SEGMENTS 16
/* Whatever it says that it takes, Ganesha aborts on more over RDMA. */
#define MAX_TRANSFER MIB

struct file {
	struct rdmastor handle;
	struct client *client;
	bool owns_client;
	struct open_file open;
	/* The server's, in its latest reply. */
	uint64_t verifier;
};

struct file_part {
	struct part part;
	struct nfs_call call;
	/* What the call asks for. */
	uint64_t len;
};

static struct file *file_of(struct rdmastor *handle)
{
	return CONTAINER_OF(handle, struct file, handle);
}

static struct file_part *part_of(struct nfs_call *call)
{
	return CONTAINER_OF(call, struct file_part, call);
}

static void offer_part(struct nfs_call *call, struct span *span,
		       struct offer *offer)
{
	struct file_part *own = part_of(call);
	const struct client *client = call->client;
	const enum nfs_map map = client->params.map;
	const size_t room = rpc_max_segments(&client->rpc, call->rpc.kind,
					     client->version->longest_arguments,
					     client->version->longest_results);

	part_span(&own->part, own->part.length, span);
	offer->max_chunks = map == NFS_MAP_FMR ? 1 : MAX(room, 1);
	if (map == NFS_MAP_AUTO)
		offer->max_chunks = MIN(offer->max_chunks, USUAL_MAX_SEGMENTS);
	own->len = own->part.length;
	/* The pages that do not fit this call's list go into the next. */
	if (map == NFS_MAP_CHUNKS) {
		offer->way = FI_RDMASTOR_WAY_CHUNKS;
		span->count = MIN(span->count, offer->max_chunks);
		own->len = span_len(span);
	}
}

static void put_part(struct nfs_call *call, struct coder *out)
{
	struct file_part *own = part_of(call);

	call->client->version->put_io(out, &own->part, own->len,
				      &file_of(own->part.handle)->open);
}

static int read_results(struct file_part *own, struct rpc_reply *reply,
			struct io_results *results, struct error *error)
{
	const struct client *client = own->call.client;
	const enum rdmastor_op op = own->part.op;
	struct coder *in = &reply->results;

	*results = (struct io_results){ .count = own->len };
	client->version->get_io(in, op, results);
	expect(in, results->count <= own->len);
	/* A server may write the padding too. */
	expect(in, op != RDMASTOR_READ || reply->written >= results->count);
	if (op == RDMASTOR_WRITE && own->part.is_stable)
		expect(in, results->stability == NFS_FILE_SYNC);
	if (in->is_bad)
		return explain_malformed(error, client);
	if (results->count || !own->len || results->is_at_end)
		return 0;
	return error_set(error, EIO,
			 "the server %s none of it, and gives no reason",
			 op == RDMASTOR_WRITE ? "writes" : "reads");
}

static void finish_part(struct nfs_call *call, int status,
			struct rpc_reply *reply)
{
	struct part *part = &part_of(call)->part;
	struct file *file = file_of(part->handle);
	struct io_results results;
	struct error error;

	if (status < 0)
		error = call->client->rpc.error;
	else if (status)
		explain_status(&error, status);
	if (status || read_results(part_of(call), reply, &results, &error)) {
		part_fail(part, &error);
		return;
	}
	if (part->op != RDMASTOR_READ) {
		if (results.verifier != file->verifier)
			handle_lose_unflushed(part->handle);
		file->verifier = results.verifier;
		/* A server may do more than it was asked to. */
		part->is_stable |= results.stability == NFS_FILE_SYNC;
	}
	part_done(part, results.count, results.is_at_end);
}

static void start_part(struct part *part)
{
	static const struct nfs_call_ops ops = { put_part, finish_part,
						 offer_part };
	struct file_part *own = CONTAINER_OF(part, struct file_part, part);
	struct file *file = file_of(part->handle);

	call_init(&own->call, file->client, &ops,
		  file->client->version->procedures[part->op],
		  &file->open.handle);
	if (part->op == RDMASTOR_READ)
		own->call.rpc.kind = WRITE_CHUNK;
	else if (part->op == RDMASTOR_WRITE)
		own->call.rpc.kind = READ_CHUNK;
	own->len = part->length;
	call_start(&own->call);
}

static void cancel_part(struct part *part, const struct error *error)
{
	call_cancel(&CONTAINER_OF(part, struct file_part, part)->call, error);
}

static void free_file(struct file *file)
{
	handle_destroy(&file->handle);
	free(file);
}

static void close_file(struct rdmastor *handle)
{
	struct file *file = file_of(handle);
	struct client *client = file->client;

	client->version->close(&client->nfs, &file->open);
	loop_unlock(&client->loop);
	if (file->owns_client)
		rdmastor_nfs_disconnect(&client->nfs);
	free_file(file);
}

static struct file *new_file(struct client *client, int access)
{
	static const struct handle_ops ops = { sizeof(struct file_part),
					       start_part, cancel_part,
					       close_file };
	struct file *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct file){
		.handle = { .ops = &ops,
			    .loop = &client->loop,
			    .fabric = &client->fabric,
			    .info = { .block_size = 1,
				      .depth = client->params.depth },
			    .may_read = access != O_WRONLY },
		.client = client,
		.open = { .access = access, .owner = random_number() },
	};
	if (!handle_init(&file->handle))
		return file;
	free_file(file);
	return NULL;
}

/* They are asked for once for all the files of a tree. */
static int find_limits(struct client *client, const struct nfs_node *node,
		       struct io_limits *limits)
{
	int err;

	loop_lock(&client->loop);
	*limits = client->limits;
	loop_unlock(&client->loop);
	if (limits->max_read && limits->fsid == node->attr.fsid)
		return 0;
	limits->fsid = node->attr.fsid;
	err = client->version->limits(&client->nfs, &node->handle, limits);
	if (err)
		return err;
	loop_lock(&client->loop);
	client->limits = *limits;
	loop_unlock(&client->loop);
	return 0;
}

/* @err is that of opening it on the server. */
static int finish_open(struct file *file, int err, const struct nfs_node *node,
		       struct rdmastor **handle)
{
	struct rdmastor_info *info = &file->handle.info;
	struct client *client = file->client;
	const bool has_version42 = session_has_version42(client);
	struct io_limits limits;

	if (err) {
		free_file(file);
		return err;
	}
	err = find_limits(client, node, &limits);
	if (err) {
		rdmastor_close(&file->handle);
		return err;
	}
	info->size = node->attr.size;
	info->max_read = (uint32_t)MIN(MIN(limits.max_read, MAX_TRANSFER),
				       client->params.max_read);
	info->max_write = (uint32_t)MIN(MIN(limits.max_write, MAX_TRANSFER),
					client->params.max_write);
	if (file->open.access == O_RDONLY)
		info->flags = RDMASTOR_READ_ONLY;
	else if (has_version42)
		info->flags = RDMASTOR_CAN_DISCARD;
	info->protocol = client->version == &nfs3 ? "NFS 3" :
			 has_version42		  ? "NFS 4.2" :
						    "NFS 4.1";
	*handle = &file->handle;
	return 0;
}

EXPORTED int rdmastor_nfs_open(struct nfs *nfs, const struct nfs_node *node,
			       int access, struct rdmastor **handle)
{
	struct client *client = client_of(nfs);
	struct file *file;

	*handle = NULL;
	if (node->attr.type == NFS_DIRECTORY)
		return refuse(EISDIR);
	if (node->attr.type != NFS_FILE)
		return -set_last_error(EINVAL, "it is not a regular file");
	file = new_file(client, access);
	if (!file)
		return out_of_memory();
	file->open.handle = node->handle;
	return finish_open(file, client->version->open(nfs, &file->open), node,
			   handle);
}

EXPORTED int rdmastor_nfs_create(struct nfs *nfs, struct nfs_name name,
				 uint32_t mode, struct nfs_node *node,
				 struct rdmastor **handle)
{
	struct client *client = client_of(nfs);
	struct file *file = new_file(client, O_RDWR);

	*handle = NULL;
	if (!file)
		return out_of_memory();
	return finish_open(file,
			   client->version->create(nfs, name, mode, node,
						   &file->open),
			   node, handle);
}

static int open_existing(struct nfs *nfs, struct nfs_node *node, int flags,
			 struct rdmastor **handle)
{
	const int access = flags & O_ACCMODE;
	const unsigned int wanted = (access == O_WRONLY ? 0 : NFS_MAY_READ) |
				    (access == O_RDONLY ? 0 : NFS_MAY_MODIFY);
	int err = rdmastor_nfs_open(nfs, node, access, handle);

	/* NFS 3 has no OPEN that would refuse. */
	if (!err && client_of(nfs)->version == &nfs3)
		err = nfs->ops->access(nfs, &node->handle, wanted);
	if (!err && flags & O_TRUNC) {
		(*handle)->info.size = node->attr.size = 0;
		err = nfs->ops->setattr(nfs, &node->handle, &node->attr,
					NFS_SET_SIZE);
	}
	return err;
}

static int open_place(struct nfs *nfs, struct place *place, int flags,
		      mode_t mode, struct rdmastor **handle)
{
	const struct nfs_name name = { &place->folder, last_name(place->path) };
	const bool must_be_new = flags & O_CREAT && flags & O_EXCL;
	int err;

	if (place->exists)
		return must_be_new ?
			       refuse(EEXIST) :
			       open_existing(nfs, &place->node, flags, handle);
	if (!(flags & O_CREAT))
		return refuse(ENOENT);
	err = rdmastor_nfs_create(nfs, name, mode & ALLPERMS, &place->node,
				  handle);
	if (!err)
		(*handle)->may_read = (flags & O_ACCMODE) != O_WRONLY;
	if (err != EEXIST || must_be_new)
		return err;
	err = nfs->ops->lookup(nfs, name, &place->node);
	return err ? err : open_existing(nfs, &place->node, flags, handle);
}

int file_open_url(const struct nfs_url *url, int flags, mode_t mode,
		  struct rdmastor **handle)
{
	/* As for open(2), so that a link cannot lead a creation astray. */
	const bool follows = !(flags & O_CREAT && flags & O_EXCL);
	struct place place;
	struct nfs *nfs;
	int err = rdmastor_nfs_connect(&url->params, &nfs);

	if (err)
		return -abs(err);
	err = rdmastor_nfs_walk(nfs, url->path, follows, &place);
	if (!err)
		err = open_place(nfs, &place, flags, mode, handle);
	if (!err) {
		file_of(*handle)->owns_client = true;
		return 0;
	}
	if (err > 0)
		error_format(&last_error, err, "cannot open %.300s: %s",
			     place.path, last_error.text);
	rdmastor_close(*handle);
	*handle = NULL;
	rdmastor_nfs_disconnect(nfs);
	return -abs(err);
}
