"""Exports: devices, contexts and executors."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_devices.scopes", into=("",), names="device"),
    Export("_devices.scopes", into=("experimental",), names="Context"),
    Export("_devices.custom", into=("experimental",), names="CustomDevice"),
    Export(
        "_devices.parallel",
        into=("experimental", "python.distribute.parallel_device.parallel_device"),
        names="ParallelDevice",
    ),
    Export(
        "_devices.executor",
        into=("experimental",),
        names="Executor async_clear_error async_scope async_wait tensor_status",
    ),
    Export(
        "_devices.config",
        into=("config", "config.experimental"),
        names="get_visible_devices list_logical_devices list_physical_devices set_visible_devices",
    ),
    Export("_devices.executor", into=("test.experimental",), names="sync_devices"),
    Export(
        "_devices.config",
        into=("config",),
        names="""
            LogicalDevice LogicalDeviceConfiguration PhysicalDevice
            get_logical_device_configuration get_soft_device_placement
            set_logical_device_configuration set_soft_device_placement
        """,
    ),
    Export(
        "_devices.config",
        into=("config.experimental",),
        names="""
            get_device_policy get_synchronous_execution set_device_policy set_synchronous_execution
            VirtualDeviceConfiguration=LogicalDeviceConfiguration
            get_virtual_device_configuration=get_logical_device_configuration
            set_virtual_device_configuration=set_logical_device_configuration
        """,
    ),
    Export(
        "_devices.config",
        into=("debugging",),
        names="get_log_device_placement set_log_device_placement",
    ),
    Export(
        "_devices.config",
        into=("test",),
        names="""
            gpu_device_name is_built_with_cuda is_built_with_gpu_support=is_built_with_cuda
            is_gpu_available
        """,
    ),
]
