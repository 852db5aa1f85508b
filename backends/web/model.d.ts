/** Loads the model: on WebGPU if there is an adapter, and else on WebAssembly. */
export function load(options?: LoadOptions): Promise<Model>;

export interface LoadOptions {
  /** A device that is asked for and absent is an error. */
  device?: "webgpu" | "wasm";
  /** For Wasm, in Node or on a cross-origin isolated page. By default, one for each core. */
  threads?: number;
  /** Called as the weights arrive, with counts of bytes. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
}

/** An array that stays on the model's device. */
export interface DeviceArray<T> {
  readonly shape: number[];
  readonly length: number;
  /**
   * On WebGPU, the GPUBuffers that hold it, 128 MiB each. Narrow elements take 32 bits there, but
   * for float16 with `features.f16`.
   */
  readonly gpuBuffers?: any[];
  read(): Promise<T>;
  /** Lets the model reuse the memory, without waiting for the garbage collector. */
  dispose(): void;
}

export interface BaseModel {
  readonly device: "webgpu" | "wasm";
  /** What the kernels in use rely on. */
  readonly features: {
    relaxedSimd: boolean;
    /** Whether Wasm multiplies bytes four at a time, as x86's VNNI does. */
    vnni: boolean;
    threads: number;
    subgroups: boolean;
    /** Whether WebGPU stores float16 as such. A model without float16 has no need to. */
    f16: boolean;
    /** Whether the shaders are those for an adapter that is a program on the CPU. */
    software: boolean;
  };
  /** On WebGPU, the GPUDevice. */
  readonly gpu?: any;
  /** The memory that holds arrays, or is kept for them. */
  readonly reservedBytes: number;
  upload<T extends ArrayBufferView>(array: T): Promise<DeviceArray<T>>;
  /** An argument of float16 takes only a device array that is known to hold it. */
  upload<T extends Uint16Array>(bits: T, type: "float16"): Promise<DeviceArray<T>>;
  getState(): Promise<State>;
  /** Replaces the arrays that are given, and keeps the others. */
  setState(state: StateUpdate): Promise<void>;
  /** The state in the safetensors format. */
  saveState(): Promise<Blob>;
  /** Replaces the state with a safetensors file. */
  loadState(source: Blob | BufferSource | URL | string): Promise<void>;
  /** Waits until the device has finished the calls made so far. */
  synchronize(): Promise<void>;
  /** Frees everything, after the calls made so far. */
  dispose(): Promise<void>;
}
