"""The Wayland interfaces that we use, with their messages named and ordered as in their XML.

A message's opcode is its place in its list. A list may end before the messages that we never use.
"""


class Interface:
    """A Wayland interface: its name, and the opcodes of its requests and events."""

    def __init__(self, name: str, requests: str = "", events: str = "") -> None:
        self.name = name
        self.opcodes = {request: opcode for opcode, request in enumerate(requests.split())}
        self.events = events.split()


WL_DISPLAY = Interface("wl_display", "sync get_registry", "error delete_id")
WL_REGISTRY = Interface("wl_registry", "bind", "global global_remove")
WL_CALLBACK = Interface("wl_callback", events="done")
WL_SHM = Interface("wl_shm", "create_pool")
WL_SHM_POOL = Interface("wl_shm_pool", "create_buffer destroy")
WL_BUFFER = Interface("wl_buffer", "destroy", "release")
WL_COMPOSITOR = Interface("wl_compositor", "create_surface create_region")
WL_REGION = Interface("wl_region", "destroy")
WL_SURFACE = Interface(
    "wl_surface", "destroy attach damage frame set_opaque_region set_input_region commit", "enter"
)
WL_SEAT = Interface("wl_seat")
WL_OUTPUT = Interface("wl_output", events="geometry mode done scale name description")

XDG_OUTPUT_MANAGER = Interface("zxdg_output_manager_v1", "destroy get_xdg_output")
XDG_OUTPUT = Interface(
    "zxdg_output_v1", events="logical_position logical_size done name description"
)

WLR_MANAGER = Interface("zwlr_screencopy_manager_v1", "capture_output")
WLR_FRAME = Interface(
    "zwlr_screencopy_frame_v1",
    "copy destroy copy_with_damage",
    "buffer flags ready failed damage linux_dmabuf buffer_done",
)

EXT_TOPLEVELS = Interface("ext_foreign_toplevel_image_capture_source_manager_v1", "create_source")
EXT_OUTPUTS = Interface("ext_output_image_capture_source_manager_v1", "create_source")
EXT_SOURCE = Interface("ext_image_capture_source_v1", "destroy")
EXT_MANAGER = Interface("ext_image_copy_capture_manager_v1", "create_session")
EXT_SESSION = Interface(
    "ext_image_copy_capture_session_v1",
    "create_frame destroy",
    "buffer_size shm_format dmabuf_device dmabuf_format done stopped",
)
EXT_FRAME = Interface(
    "ext_image_copy_capture_frame_v1",
    "destroy attach_buffer damage_buffer capture",
    "transform damage presentation_time ready failed",
)

DMABUF = Interface(
    "zwp_linux_dmabuf_v1", "destroy create_params get_default_feedback", "format modifier"
)
DMABUF_PARAMS = Interface("zwp_linux_buffer_params_v1", "destroy add create", "created failed")
DMABUF_FEEDBACK = Interface(
    "zwp_linux_dmabuf_feedback_v1", "destroy", "done format_table main_device"
)

TOPLEVEL_LIST = Interface("ext_foreign_toplevel_list_v1", "stop", "toplevel")
TOPLEVEL = Interface("ext_foreign_toplevel_handle_v1", events="closed done title app_id identifier")
WLR_TOPLEVEL_LIST = Interface("zwlr_foreign_toplevel_manager_v1", "stop", "toplevel")
WLR_TOPLEVEL = Interface(
    "zwlr_foreign_toplevel_handle_v1", events="title app_id output_enter output_leave state"
)

LAYER_SHELL = Interface("zwlr_layer_shell_v1", "get_layer_surface")
LAYER_SURFACE = Interface(
    "zwlr_layer_surface_v1",
    "set_size set_anchor set_exclusive_zone set_margin set_keyboard_interactivity get_popup "
    "ack_configure destroy",
    "configure",
)

IDLE_NOTIFIER = Interface(
    "ext_idle_notifier_v1", "destroy get_idle_notification get_input_idle_notification"
)
IDLE_NOTIFICATION = Interface("ext_idle_notification_v1", events="idled resumed")
KDE_IDLE = Interface("org_kde_kwin_idle", "get_idle_timeout")
KDE_IDLE_TIMEOUT = Interface("org_kde_kwin_idle_timeout", events="idle resumed")

WL_OUTPUT_MODE_CURRENT = 1
WL_SHM_FORMAT_ARGB8888, WL_SHM_FORMAT_XRGB8888 = 0, 1  # The other formats have DRM's codes.
WLR_FRAME_FLAG_Y_INVERT = 1
