// One fragment shader for each pass; a #define picks it. Each fragment makes four bytes of the
// frame, which on a software renderer costs half as much as one byte a fragment.
precision highp float;
precision highp int;
precision highp sampler2D;

uniform sampler2D source;
uniform ivec4 picture;  // the upright picture's last column and row; the texel at its top left
uniform ivec4 steps;    // from one texel to the next: to the right in the picture, and down
uniform ivec4 place;    // FIT: where the picture goes. Else: texels a row, and rows of luma.
out vec4 result;

vec4 pixel(int x, int y) {
    // Padding repeats the edge.
    ivec2 at = min(ivec2(x, y), picture.xy);
    return texelFetch(source, picture.zw + steps.xy * at.x + steps.zw * at.y, 0);
}

// BT.709, limited range.
float luma(vec4 colour) {
    return dot(colour.rgb, vec3(0.2126, 0.7152, 0.0722) * (219.0 / 255.0)) + 16.0 / 255.0;
}

vec2 chroma(vec4 colour) {
    vec2 apart = colour.br - dot(colour.rgb, vec3(0.2126, 0.7152, 0.0722));
    return apart * (vec2(1.0 / 1.8556, 1.0 / 1.5748) * (224.0 / 255.0)) + 128.0 / 255.0;
}

vec2 block_chroma(int x, int y) {
    x *= 2;
    y *= 2;
    return chroma((pixel(x, y) + pixel(x + 1, y) + pixel(x, y + 1) + pixel(x + 1, y + 1)) * 0.25);
}

void main() {
    int x = int(gl_FragCoord.x), y = int(gl_FragCoord.y);
#if defined(RGBA)
    result = pixel(x, y);
#elif defined(BGRA)
    result = pixel(x, y).bgra;
#elif defined(YUYV)
    vec4 left = pixel(2 * x, y), right = pixel(2 * x + 1, y);
    vec2 uv = chroma((left + right) * 0.5);
    result = vec4(luma(left), uv.x, luma(right), uv.y);
#elif defined(LUMA)
    x *= 4;
    result = vec4(luma(pixel(x, y)), luma(pixel(x + 1, y)),
                  luma(pixel(x + 2, y)), luma(pixel(x + 3, y)));
#elif defined(INTERLEAVED_CHROMA)
    y -= place.y;
    result = vec4(block_chroma(2 * x, y), block_chroma(2 * x + 1, y));
#elif defined(PLANAR_CHROMA)
    // A row of the target holds two rows of chroma: all of U's, then all of V's.
    int half_row = place.x / 2, rows = place.y / 2;
    y = 2 * (y - place.y) + x / half_row;
    x = 4 * (x % half_row);
    int plane = y / rows;
    y %= rows;
    result = vec4(block_chroma(x, y)[plane], block_chroma(x + 1, y)[plane],
                  block_chroma(x + 2, y)[plane], block_chroma(x + 3, y)[plane]);
#elif defined(SRGB)
    // Undoes the decoding that texelFetch always does to an sRGB texture.
    vec4 light = texelFetch(source, ivec2(x, y), 0);
    vec3 curve = 1.055 * pow(light.rgb, vec3(1.0 / 2.4)) - 0.055;
    result = vec4(mix(light.rgb * 12.92, curve, greaterThan(light.rgb, vec3(0.0031308))), light.a);
#elif defined(FIT)
    // The mean of what this pixel covers, as in native/image.c.
    ivec2 at = ivec2(x, y) - place.xy, from = picture.xy + 1, to = place.zw;
    result = vec4(0.0, 0.0, 0.0, 1.0);
    if (any(lessThan(at, ivec2(0))) || any(greaterThanEqual(at, to))) return;
    ivec2 start = at * from, end = start + from;
    vec4 sum = vec4(0.0);
    for (int row = start.y / to.y; row * to.y < end.y; row++) {
        float height = float(min(end.y, (row + 1) * to.y) - max(start.y, row * to.y));
        for (int column = start.x / to.x; column * to.x < end.x; column++) {
            float width = float(min(end.x, (column + 1) * to.x) - max(start.x, column * to.x));
            sum += pixel(column, row) * (width * height);
        }
    }
    result = sum / (float(from.x) * float(from.y));
#endif
}
