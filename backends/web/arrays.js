// Checking what callers pass, and nesting arrays as Python does.
//
// A *leaf* describes an array: { name, dtype, shape, length }. A *skeleton* describes nesting: it is
// a leaf's position, null, a list of skeletons, or { keys, values } for an object.

// The typed array for each element type, which has the name that safetensors gives it.
export const TYPES = {
  BOOL: Uint8Array,
  U8: Uint8Array,
  I8: Int8Array,
  U16: Uint16Array,
  I16: Int16Array,
  U32: Uint32Array,
  I32: Int32Array,
  U64: BigUint64Array,
  I64: BigInt64Array,
  F16: Uint16Array,
  BF16: Uint16Array,
  F32: Float32Array,
  F64: Float64Array,
  C64: Float32Array,
};

// Unlike `instanceof`, this also holds for an array from another frame.
export const kindOf = (x) => x?.[Symbol.toStringTag];

export function describe(x) {
  if (kindOf(x) && x.length >= 0) return `${x.type?.name ?? kindOf(x)}(${x.length})`;
  if (Array.isArray(x)) return `a plain array of ${x.length}`;
  if (typeof x === "string") return "a string";
  return x && typeof x === "object" ? `an object with keys [${Object.keys(x)}]` : String(x);
}

export const mismatch = ({ name, dtype, shape, length }, x) =>
  `${name} must be ${TYPES[dtype].name}(${length}), for shape [${shape}], but is ${describe(x)}`;

// `x` as the typed array that `leaf` describes, or undefined if it is not one.
export function conform({ dtype, length }, x) {
  const Type = TYPES[dtype];
  if (kindOf(x)?.replace("Clamped", "") === Type.name && x.length === length) {
    return dtype === "BOOL" ? x.map(Boolean) : x;
  }
  if (length !== 1) return;
  if (dtype === "BOOL") return typeof x === "boolean" ? Type.of(x) : undefined;
  if (dtype === "F32" || dtype === "F64") return typeof x === "number" ? Type.of(x) : undefined;
  if (dtype.includes("F") || !(Number.isInteger(x) || typeof x === "bigint")) return;
  const array = Type.of(dtype.endsWith("64") ? BigInt(x) : Number(x));
  if (array[0] == x) return array;
}

// Puts the leaves of `x` into `leaves`. Returns a complaint if `x` is not nested like `skeleton`.
export function flatten(skeleton, x, leaves, name) {
  if (typeof skeleton === "number") return void (leaves[skeleton] = x);
  if (skeleton === null || x === undefined) return;
  const isList = Array.isArray(skeleton);
  const keys = isList ? null : skeleton.keys;
  const fits = isList
    ? Array.isArray(x) && x.length === skeleton.length
    : x && typeof x === "object" && !kindOf(x) && Object.keys(x).every((k) => keys.includes(k));
  if (!fits) {
    const wanted = isList ? `a list of ${skeleton.length}` : `an object with keys [${keys}]`;
    return `expected ${wanted} in ${name}, but found ${describe(x)}`;
  }
  const children = isList ? skeleton : skeleton.values;
  for (let i = 0; i < children.length; i++) {
    const child = isList ? x[i] : Object.hasOwn(x, keys[i]) ? x[keys[i]] : undefined;
    const complaint = flatten(children[i], child, leaves, name);
    if (complaint) return complaint;
  }
}

export function unflatten(skeleton, leaves) {
  if (typeof skeleton === "number") return leaves[skeleton];
  if (skeleton === null) return null;
  if (Array.isArray(skeleton)) return skeleton.map((child) => unflatten(child, leaves));
  const { keys, values } = skeleton;
  return Object.fromEntries(keys.map((key, i) => [key, unflatten(values[i], leaves)]));
}
