# Computing on NVIDIA's and AMD's GPUs. The devices that drive a display are left
# out. It has not been tried on a real GPU.
preset:
  name: gpu
  kind: toolchain
  description: The compute devices of NVIDIA's and AMD's GPUs
filesystem_policy:
  # Each device by name, since the kernel allows ioctls only on those.
  read_write: [/dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia-uvm-tools,
    /dev/nvidia0, /dev/nvidia1, /dev/nvidia2, /dev/nvidia3, /dev/nvidia4, /dev/nvidia5, /dev/nvidia6, /dev/nvidia7,
    /dev/nvidia8, /dev/nvidia9, /dev/nvidia10, /dev/nvidia11, /dev/nvidia12, /dev/nvidia13, /dev/nvidia14,
    /dev/nvidia15,
    # AMD's. A partitioned GPU has a render node for each part.
    /dev/kfd,
    /dev/dri/renderD128, /dev/dri/renderD129, /dev/dri/renderD130, /dev/dri/renderD131, /dev/dri/renderD132,
    /dev/dri/renderD133, /dev/dri/renderD134, /dev/dri/renderD135, /dev/dri/renderD136, /dev/dri/renderD137,
    /dev/dri/renderD138, /dev/dri/renderD139, /dev/dri/renderD140, /dev/dri/renderD141, /dev/dri/renderD142,
    /dev/dri/renderD143, /dev/dri/renderD144, /dev/dri/renderD145, /dev/dri/renderD146, /dev/dri/renderD147,
    /dev/dri/renderD148, /dev/dri/renderD149, /dev/dri/renderD150, /dev/dri/renderD151, /dev/dri/renderD152,
    /dev/dri/renderD153, /dev/dri/renderD154, /dev/dri/renderD155, /dev/dri/renderD156, /dev/dri/renderD157,
    /dev/dri/renderD158, /dev/dri/renderD159, /dev/dri/renderD160, /dev/dri/renderD161, /dev/dri/renderD162,
    /dev/dri/renderD163, /dev/dri/renderD164, /dev/dri/renderD165, /dev/dri/renderD166, /dev/dri/renderD167,
    /dev/dri/renderD168, /dev/dri/renderD169, /dev/dri/renderD170, /dev/dri/renderD171, /dev/dri/renderD172,
    /dev/dri/renderD173, /dev/dri/renderD174, /dev/dri/renderD175, /dev/dri/renderD176, /dev/dri/renderD177,
    /dev/dri/renderD178, /dev/dri/renderD179, /dev/dri/renderD180, /dev/dri/renderD181, /dev/dri/renderD182,
    /dev/dri/renderD183, /dev/dri/renderD184, /dev/dri/renderD185, /dev/dri/renderD186, /dev/dri/renderD187,
    /dev/dri/renderD188, /dev/dri/renderD189, /dev/dri/renderD190, /dev/dri/renderD191,
    # Either maker's, under WSL2.
    /dev/dxg]
  read_only: [/dev/nvidia-caps, /proc/driver/nvidia, /proc/driver/nvidia-uvm, /proc/driver/nvidia-caps,
    /proc/devices, /proc/modules, /proc/sys/vm/mmap_min_addr]
  # The runtimes find each GPU, and its bus and memory, here. Serial numbers are root's alone.
  read_public: [/sys/devices, /sys/bus/pci, /sys/class/drm, /sys/class/kfd, /sys/class/hwmon,
    /sys/module/nvidia, /sys/module/nvidia_uvm, /sys/module/amdgpu]
environment:
  # Without these a job would use GPUs that were not meant for it.
  pass: [CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER, NVIDIA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES,
    GPU_DEVICE_ORDINAL, HSA_OVERRIDE_GFX_VERSION, CUDA_HOME, CUDA_PATH, ROCM_PATH]
