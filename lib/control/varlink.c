#include "lib/control/varlink.h"

#include <sys/socket.h>

#define DEPTH_MAX 16

void varlink_object_clear(json_object **object) {
    json_object_put(*object);
    *object = NULL;
}

bool varlink_address(const char *path, struct sockaddr_un *address, GError **error) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t room = sizeof address->sun_path;
    return (*path && g_strlcpy(address->sun_path, path, room) < room) ||
           FAIL(error, ERROR_USAGE, "a socket's path must have 1 to %zu bytes, and '%s' has %zu",
                room - 1, path, strlen(path));
}

void varlink_append(GByteArray *output, const char *key, const char *name,
                    json_object *parameters) {
    auto_json json_object *message = json_object_new_object();
    if (key)
        json_object_object_add(message, key, json_object_new_string(name));
    json_object_object_add(message, "parameters",
                           parameters ? parameters : json_object_new_object());
    size_t length;
    const char *text =
        json_object_to_json_string_length(message, JSON_C_TO_STRING_NOSLASHESCAPE, &length);
    g_byte_array_append(output, (const guint8 *)text, (guint)length + 1);
}

bool varlink_take(GByteArray *input, size_t limit, json_object **message, GError **error) {
    *message = NULL;
    const guint8 *end = input->len ? memchr(input->data, '\0', input->len) : NULL;
    size_t length = end ? (size_t)(end - input->data) : input->len;
    if (length > limit)
        return FAIL(error, ERROR_DAMAGED, "the message is longer than %zu bytes", limit);
    if (!end)
        return true;

    json_tokener *tokener = json_tokener_new_ex(DEPTH_MAX);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    auto_json json_object *value =
        json_tokener_parse_ex(tokener, (const char *)input->data, (int)length + 1);
    json_tokener_free(tokener);
    g_byte_array_remove_range(input, 0, (guint)length + 1);
    if (!json_object_is_type(value, json_type_object))
        return FAIL(error, ERROR_DAMAGED, "the message is not a JSON object");
    *message = g_steal_pointer(&value);
    return true;
}

ssize_t varlink_send(int fd, GByteArray *output) {
    ssize_t n = send(fd, output->data, output->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n > 0)
        g_byte_array_remove_range(output, 0, (guint)n);
    return n;
}

ssize_t varlink_receive(int fd, GByteArray *input) {
    guint8 buffer[4096];
    ssize_t n = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT);
    if (n > 0)
        g_byte_array_append(input, buffer, (guint)n);
    return n;
}

const char *varlink_string(json_object *value) {
    if (!json_object_is_type(value, json_type_string))
        return NULL;
    const char *text = json_object_get_string(value);
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}
