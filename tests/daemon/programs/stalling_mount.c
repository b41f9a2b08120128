/* stalling_mount FOLDER FILE FLAG: mounts a FUSE file system in which every name is FILE. While
 * FLAG exists, it takes requests and never answers, so that not even SIGKILL ends those who ask.
 * Ending this program frees them. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_NODE 2
#define LIFETIME_SECONDS 120

static int device, content;

static void answer(const struct fuse_in_header *request, int error, void *body, size_t size) {
    struct fuse_out_header header = {(uint32_t)(sizeof header + size), -error, request->unique};
    if (writev(device, (struct iovec[]){{&header, sizeof header}, {body, size}}, 2) < 0)
        warn("cannot answer");
}

#define ANSWER(request, type, ...) answer(request, 0, &(type){__VA_ARGS__}, sizeof(type))

static struct fuse_attr attributes(uint64_t node) {
    return (struct fuse_attr){.ino = node,
                              .size = (uint64_t)lseek(content, 0, SEEK_END),
                              .mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0755,
                              .nlink = 1};
}

static void serve(const struct fuse_in_header *request) {
    static char data[1 << 20];
    const struct fuse_read_in *wanted = (const void *)(request + 1);
    switch (request->opcode) {
    case FUSE_INIT:
        ANSWER(request, struct fuse_init_out, .major = FUSE_KERNEL_VERSION,
               .minor = FUSE_KERNEL_MINOR_VERSION, .max_write = 4096);
        break;
    case FUSE_LOOKUP:
        ANSWER(request, struct fuse_entry_out, .nodeid = FILE_NODE, .attr = attributes(FILE_NODE));
        break;
    case FUSE_GETATTR:
        ANSWER(request, struct fuse_attr_out, .attr = attributes(request->nodeid));
        break;
    case FUSE_OPEN:
        ANSWER(request, struct fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
        break;
    case FUSE_READ:
        answer(request, 0, data, (size_t)pread(content, data, wanted->size, (off_t)wanted->offset));
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
        break;
    default:
        answer(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(2, "usage: stalling_mount FOLDER FILE FLAG");
    alarm(LIFETIME_SECONDS);
    device = open("/dev/fuse", O_RDWR);
    content = open(argv[2], O_RDONLY);
    char options[100];
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
             device);
    if (device < 0 || content < 0 || mount("stalling", argv[1], "fuse", MS_RDONLY, options) < 0)
        err(1, "cannot mount %s", argv[1]);

    static uint64_t request[1 << 14];
    while (read(device, request, sizeof request) > 0 || errno == ENOENT)
        if (access(argv[3], F_OK) != 0)
            serve((const struct fuse_in_header *)request);
    return 0;
}
